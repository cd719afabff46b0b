"""KeyboardInterrupt, MemoryError and the interpreter's exit, at any point of a computation."""

import itertools
import subprocess
import sys

import pytest

import tdispatch as td


class Passing(td.DispatchMode):
    def __dispatch__(self, op, args, kwargs):
        return op(*args, **kwargs)


class Doubled(td.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def test_an_interrupt_in_any_python_function_leaves_the_context_and_the_gradient_alone():
    x = td.asarray([1.0, 2.0], requires_grad=True)

    def work():
        with Passing():
            y = Doubled.apply(x)
            y[:1] *= x[1:]
            td.sum(td.tanh(y) * 0 + y).backward()

    def interrupting(number):
        calls = itertools.count()

        def trace(_frame, _event, _argument):
            if next(calls) == number:
                raise KeyboardInterrupt

        return trace

    work()
    expected, tracer = repr(td.explain(td.sin, x)), sys.gettrace()
    for number in itertools.count():
        x.grad = None
        sys.settrace(interrupting(number))
        try:
            work()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert repr(td.explain(td.sin, x)) == expected
        assert x.grad is None
    assert number > 30
    assert x.grad.tolist() == [4, 4]


def test_memory_that_cannot_be_had_is_a_memory_error_that_changes_nothing():
    vast, out = td.broadcast_to(td.ones(1), (2**55,)), td.empty(0)
    for call in (vast.copy, lambda: td.sort(vast), lambda: td.add(vast, 1, out=out)):
        with pytest.raises(MemoryError):
            call()
    assert out.shape == (0,)


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


EXIT = """
import threading, tdispatch as td

class Late:
    def __del__(self):
        self.loss.backward()
        self.say(self.x.grad.tolist())

def spin():
    while True:
        started.set()
        td.sum(big * big).backward()

late, started, big = Late(), threading.Event(), td.ones(100_000).requires_grad_()
late.x, late.say = td.asarray([1.0, 2.0], requires_grad=True), print
late.loss = td.sum(late.x * late.x)
td.sum(late.x * late.x).backward()
chain = big[:2]
for _ in range(20_000):
    chain = chain * 1
chain.register_hook(lambda grad, cycle=chain: grad)
td.no_grad().__enter__()
threading.Thread(target=spin, daemon=True).start()
started.wait()
td.held_until_exit = late
del late
"""


def test_the_interpreter_exits_cleanly_with_live_graphs_scopes_and_threads():
    assert run(EXIT) in ("", "[4.0, 8.0]\n")
