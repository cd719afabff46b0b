"""A child that is forked while another thread is in backward has a working library."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tdispatch as td


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("stop_at", ["core::multiply", "core::add"], ids=["a formula", ".grad"])
def test_backward_works_in_the_child_through_the_same_graph_and_leaf(stop_at):
    arrived, forked = threading.Event(), threading.Event()
    x = td.asarray([1.0, 2.0], requires_grad=True)
    loss = (x * 3).sum()
    loss.backward(retain_graph=True)

    class Stopping(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            if op.name == stop_at:
                arrived.set()
                forked.wait(20)
            return op(*args, **kwargs)

    def backward():
        with Stopping():
            loss.backward(retain_graph=True)

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(backward)
        assert arrived.wait(20)
        child = os.fork()
        if not child:
            status = 1
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(10)
                loss.backward()
                status = x.grad.tolist() != [6, 6]
            finally:
                os._exit(status)
        forked.set()
        work.result()
    assert os.waitpid(child, 0)[1] == 0
    assert x.grad.tolist() == [6, 6]
