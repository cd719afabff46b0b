"""Stop an operation at each point where CPython can, and see that the library still works.

This is a program, since most operations happen once in a process. Each point gets a forked copy.

    python sweeps.py interrupt|fork FOLDER MOST OPERATION...

It prints how many points of each it tried: at most MOST, or with 0 all, which can take minutes.
"""

import _thread
import ast
import os
import signal
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import tdispatch as td
from tdispatch._core.base.keys import all_layers
from tdispatch._core.layers.modes import active_modes, included_and_excluded
from tdispatch.backends import discovery, registration
from tdispatch.library import Library, libraries, registry
from tdispatch.schema.annotations import ARRAY_TYPES

PACKAGE = Path(td.__file__).parent
STATEFUL = tuple(
    str(PACKAGE / path)
    for path in (
        *(f"library/{name}.py" for name in ("journals", "registry", "libraries", "operators")),
        *(f"library/{name}.py" for name in ("keys", "custom_ops", "rows")),
        *(f"backends/{name}.py" for name in ("registration", "discovery", "fork_safety")),
        *("backends/backend.py", "backends/table_entries.py"),
        *("operators/_declare.py", "operators/_lazy_families.py", "tools/profiler.py"),
    )
)
assert all(map(os.path.exists, STATEFUL))
PATIENCE = 20  # seconds, after which a process is taken to hang


def watched(operation, visit):
    """Call `visit(frame, event)` as a function begins, after a call, and as a loop goes back."""

    def profile(frame, event, argument):
        del argument  # a traceback would keep it, and with it what a signal's would not
        if event in ("call", "c_return"):
            visit(frame, event)
        elif event == "return" and frame.f_code.co_name != "__enter__":  # `with` has no gap there
            visit(frame.f_back, event)

    def trace(_frame, _event, _argument):
        last = -1

        def line(frame, event, _argument):
            nonlocal last
            if event == "line" and frame.f_lasti <= last:
                visit(frame, "loop")
            last = frame.f_lasti
            return line

        return line

    try:
        sys.settrace(trace)
        sys.setprofile(profile)
        operation()
    finally:
        sys.setprofile(None)
        sys.settrace(None)


def at_points(operation, act):
    """Call `act(number, place)` at each point in the library, or in a plug-in."""
    count = 0

    def visit(frame, event):
        nonlocal count
        file = frame.f_code.co_filename
        if file.startswith(str(PACKAGE)) or file.endswith(("contextlib.py", "plugged.py")):
            count += 1
            act(count, (file, frame.f_code.co_name, frame.f_lineno, event))

    watched(operation, visit)


def succeeds_in_child(job, patience=PATIENCE):
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    status = 1
    try:
        signal.alarm(patience)
        job()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def in_another_thread(job):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(job).result()


def registered():
    return (
        {name: str(op.schema) for name, op in registry.operators.items()},
        {name: {key: len(s) for key, s in keys.items()} for name, keys in registry.kernels.items()},
        sorted(name for name in vars(td.ops.swept) if not name.startswith("__")),
        *map(list, (registry.fallbacks, registry.backends, registration.by_type, all_layers())),
        list(libraries._owners),
        len(ARRAY_TYPES),
    )


# Each of these prepares an operation, and returns it with a check to run after it was stopped.

X = td.asarray([1.0, 2.0])


def elementwise():
    y = X.copy()

    def check():
        assert td.subtract(X, 1, out=td.empty(2)).tolist() == [0, 1]
        assert td.ops.core.subtract_(X.copy(), 1).tolist() == [0, 1]
        assert (X - 1).tolist() == [0, 1]

    return lambda: td.ops.core.subtract_(y, 1), check


def overloads():
    def check():
        assert td.ops.core.upsample_nearest1d.overloads() == ["default", "out", "vec"]
        assert td.ops.core.upsample_nearest1d(line, [4]).tolist() == [[[1, 1, 2, 2]]]

    line = td.asarray([[[1.0, 2.0]]])
    return check, check


def family(name, function, given, expected):
    def check():
        found = getattr(getattr(td, name), function)(given)
        assert np.allclose(found.numpy(), expected)

    def check_all():
        check()
        for key in [key for key in registry.deferred if key.startswith(f"core::{name}_")]:
            registry.load(key)

    given = td.asarray(given)
    return check, check_all


PLUGIN = """
import logging, numpy as np, tdispatch as td

class Array(np.ndarray):
    pass

def step():
    logging.getLogger("plugged")  # which takes a lock that a fork takes too

step()

def register():
    step()
    td.register_backend("Plugged", array_type=Array, xp=np, from_host=lambda a: a.view(Array))
"""


def plugin():
    (FOLDER / "plugged.py").write_text(PLUGIN)
    info = FOLDER / "plugged-1.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tdispatch.backends]\nplugged = plugged:register\n")
    sys.path.append(str(FOLDER))
    discovery.known_types()
    X.to_device("meta"), -X

    def check():
        assert (-X.to_device("plugged")).to_device("cpu").tolist() == [-1, -2]

    return check, check


def once(operation, use):
    """For an operation that is refused the second time: it has happened whole, or not at all."""
    before = registered()

    def check():
        if registered() == before:
            operation()
        use()

    return operation, check


def doubles():
    assert td.ops.swept.f(X).tolist() == [2, 4]


def double(x: np.ndarray) -> np.ndarray:
    return 2 * x


def namespace():
    return once(lambda: Library("swept", "DEF"), lambda: None)


def define():
    lib = Library("swept", "DEF")
    lib.impl("f", double, "CPU")
    return once(lambda: lib.define("f(Tensor x) -> Tensor"), doubles)


def impl():
    lib = Library("swept", "DEF")
    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", lambda x: x, "CPU")
    td.ops.swept.f(X)
    return once(lambda: td.library.impl("swept::f", ["CPU", "CUDA"], double), doubles)


def fallback():
    lib = Library("_", "IMPL")
    td.library.define("swept::f", "(Tensor x) -> Tensor")
    with suppress(td.MissingKernelError):
        td.ops.swept.f(X)
    twice = X + X
    return once(lambda: lib.fallback(lambda _op, _x: twice, "CPU"), doubles)


def custom_op():
    def operation():
        td.library.custom_op("swept::f", double)
        doubles()

    operation()
    return operation, operation


YAML = """
- func: f(Tensor x) -> Tensor
  dispatch:
    CPU: double
- func: f.again(Tensor x, int n) -> Tensor
  dispatch:
    CPU: double
"""


def load_yaml():
    path, lib = FOLDER / "functions.yaml", Library("swept", "DEF")
    path.write_text(YAML)
    with Library("swept", "FRAGMENT") as earlier:
        earlier.load_yaml(path, {"double": double})

    def use():
        doubles()
        assert lib._source().file == __file__

    return once(lambda: lib.load_yaml(path, {"double": double}), use)


class Array(np.ndarray):
    pass


def new_backend():
    moves = {"from_host": lambda a: a.view(Array), "to_host": np.asarray}
    return td.register_backend("Swept", array_type=Array, fallback="cpu", **moves)


def register_backend():
    def use():
        assert X.to_device("swept").to_device("cpu").tolist() == [1, 2]

    with new_backend():
        use()
    return once(new_backend, use)


def register_key():
    return once(lambda: td.register_key("Swept"), lambda: td.include_keys("Swept"))


def close():
    assert (-X).tolist() == [-1, -2]
    lib, everywhere = Library("swept", "DEF"), Library("_", "IMPL")
    handles = [lib, everywhere, td.register_key("Layer"), new_backend()]
    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", double, "CPU")
    everywhere.impl("core::negative", double, "CPU")
    everywhere.fallback(td.library.fallthrough_kernel, "Layer")
    assert (-X).tolist() == [2, 4]

    def operation():
        for handle in handles:
            handle.close()

    def check():
        operation()
        assert (-X).tolist() == [-1, -2]

    return operation, check


def scopes():
    profile = td.profile()

    def operation():
        with td.no_grad(), td.DispatchMode(), profile:
            td.negative(X)

    def check():
        if STOPPED_AT[1] == "__exit__":  # which Python can interrupt before its first line
            profile.__exit__()
        with td.profile() as again:
            td.negative(X)
        assert [row.calls for row in again.rows()] == [1]

    td.negative(X)
    return operation, check


OPERATIONS = {
    "linalg": partial(family, "linalg", "inv", [[2.0]], [[0.5]]),
    "fft": partial(family, "fft", "fft", [1.0, 2.0], [3, -1]),
    "special": partial(family, "special", "softmax", [1.0, 1.0], [0.5, 0.5]),
} | {
    each.__name__: each
    for each in (
        *(elementwise, overloads, plugin, namespace, define, impl, fallback, custom_op),
        *(load_yaml, register_backend, register_key, close, scopes),
    )
}
STOPPED_AT = (None, None)


def interrupt(operation, check, number):
    def act(count, place):
        global STOPPED_AT
        if count == number:
            STOPPED_AT = place
            raise KeyboardInterrupt

    dropped = []  # as Python does with what is raised in a finalizer
    sys.unraisablehook = lambda report: dropped.append(report.exc_type)
    try:
        at_points(operation, act)
    except KeyboardInterrupt:
        in_another_thread(check)  # while the traceback lives, as it does at a prompt
    else:
        assert dropped == [KeyboardInterrupt]
        check()
    assert (td.is_grad_enabled(), active_modes(), included_and_excluded()) == (True, (), (0, 0))


def fork(operation, check, number):
    """The thread goes on only if the fork waits for it, since nothing else lets go of the GIL."""
    arrived, gate = threading.Event(), _thread.allocate_lock()

    def act(count, _place):
        if count == number:
            arrived.set()
            gate.acquire()

    gate.acquire()
    sys.setswitchinterval(PATIENCE)
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(at_points, operation, act)
        arrived.wait()
        os.register_at_fork(before=gate.release)
        assert succeeds_in_child(check, PATIENCE // 2)
    work.result()
    check()


def chosen(places, most):
    """The first and the last visit of each place that may matter, thinned out evenly."""
    first, last = {}, {}
    for number, place in enumerate(places, 1):
        if place[0].endswith((*STATEFUL, "contextlib.py", "plugged.py")) or place[1] == "<module>":
            first.setdefault(place, number)
            last[place] = number
    numbers = sorted({*first.values(), *last.values()})
    return numbers[:: -(-len(numbers) // most)]


def sweep(stop, prepare, most):
    (operation, check), record = prepare(), FOLDER / "record"

    def rehearse():
        places = []
        at_points(operation, lambda _number, place: places.append(place))
        check()
        record.write_text(repr((places, registered())))

    def attempt(number):
        stop(operation, check, number)
        assert registered() == expected

    assert succeeds_in_child(rehearse)
    places, expected = ast.literal_eval(record.read_text())
    numbers = chosen(places, most) if most else range(1, len(places) + 1)
    for number in numbers:
        assert succeeds_in_child(partial(attempt, number)), places[number - 1]
    print(len(numbers))


if __name__ == "__main__":
    how, folder, most, *names = sys.argv[1:]
    FOLDER = Path(folder)
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    stop = {"interrupt": interrupt, "fork": fork}[how]
    for name in names:
        assert succeeds_in_child(partial(sweep, stop, OPERATIONS[name], int(most)), patience=0)
