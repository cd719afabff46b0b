"""Ctrl-C, an error or a fork in the middle of a registration or of a lazy import."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def run(program):
    python("-c", "import tdispatch as td\nx = td.asarray([1.0, 2.0])\n" + dedent(program))


def sweep(how, folder, most, operations):
    program, names = Path(__file__).with_name("sweeps.py"), operations.split()
    counts = [int(count) for count in python(program, how, folder, str(most), *names).split()]
    assert len(counts) == len(names)
    assert min(counts) >= most // 2


@needs_fork
@pytest.mark.parametrize(
    ("operations", "most"),
    [
        ("elementwise overloads plugin", 16),
        ("linalg fft special", 6),
        ("namespace define impl fallback custom_op load_yaml", 16),
        ("register_backend register_key close scopes", 30),
    ],
)
def test_what_was_interrupted_anywhere_can_be_done_again(tmp_path, operations, most):
    sweep("interrupt", tmp_path, most, operations)


@needs_fork
@pytest.mark.parametrize(("operations", "most"), [("plugin", 16), ("fft close scopes", 6)])
def test_a_child_works_wherever_another_thread_was_at_the_fork(tmp_path, operations, most):
    sweep("fork", tmp_path, most, operations)


def test_a_built_in_that_is_interrupted_twice_is_still_the_operator_that_was_seen():
    run("""
        import sys
        seen = []

        def again(frame, event, _argument):
            if event == "call" and frame.f_code.co_name == "undo":
                seen.append("again")
                raise KeyboardInterrupt

        def first(frame, _event, _argument):
            if frame.f_code.co_name == "differentiate":
                seen.append(td.sin._overloads[0])  # as a call in another thread would
                sys.setprofile(again)
                raise KeyboardInterrupt

        sys.settrace(first)
        try:
            td.sin(x)
        except KeyboardInterrupt:
            pass
        assert seen[1] == "again"
        seen[0](x.requires_grad_()).sum().backward()
        assert x.grad.tolist() == td.cos(x).tolist()
        assert seen[0] is td.sin.default
    """)


def test_a_registration_that_fails_does_not_take_a_built_in_with_it():
    run("""
        from tdispatch.library.registry import definition_of

        try:
            lib = definition_of(td.cos.default).library
            td.library.register_derivative("core::sin", lib=lib, y=None)
        except td.RegistrationError:
            assert td.sin(0 * x).tolist() == [0, 0]
        else:
            raise AssertionError
    """)


def test_only_the_kernels_that_a_built_in_gives_itself_are_marked_as_built_in():
    run("""
        from tdispatch.library import registry

        td.library.impl("core::sin", "CPU", lambda x: x)
        assert [each.built_in for each in registry.kernels["core::sin"]["CPU"]] == [True, False]
    """)


@needs_fork
def test_an_import_that_a_fork_can_not_wait_for_is_an_error_in_the_child():
    run("""
        import os, signal, sys, threading, warnings
        from importlib.util import spec_from_loader
        from tdispatch.backends import fork_safety

        class Stalling:
            def find_spec(self, name, *_):
                if name == "tdispatch.backends.dask":
                    return spec_from_loader(name, self)

            def create_module(self, _spec):
                return None

            def exec_module(self, _module):
                importing.set()
                threading.Event().wait()

        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        fork_safety._PATIENCE, importing = 0.01, threading.Event()
        sys.meta_path.insert(0, Stalling())
        threading.Thread(target=x.to_device, args=["dask"], daemon=True).start()
        importing.wait()
        if not os.fork():
            signal.alarm(20)
            try:
                x.to_device("dask")
            except ValueError as error:
                os._exit("forked while another thread was importing dask" not in str(error))
            os._exit(1)
        assert os.wait()[1] == 0
    """)


def test_a_fork_waits_for_what_the_error_for_a_missing_kernel_imports():
    run("""
        import contextlib, sys, threading
        import numpy as np
        from tdispatch._core.base.locking import locked

        class Array(np.ndarray):
            pass

        def take_the_lock():
            with locked():
                pass

        class Watching:
            def find_spec(self, name, *_):
                if name == "tdispatch.backends.array_api.adapter":
                    other = threading.Thread(target=take_the_lock)
                    other.start()
                    other.join(0.2)
                    was_locked.append(other.is_alive())

        was_locked = []
        td.register_backend("Mine", array_type=Array, xp=np)
        td.library.define("mine::lacking", "(Tensor x) -> Tensor")
        sys.meta_path.insert(0, Watching())
        with contextlib.suppress(td.MissingKernelError):
            td.ops.mine.lacking(np.ones(2).view(Array))
        assert was_locked == [True], was_locked
    """)
