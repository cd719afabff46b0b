"""The registry against a model that keeps one list of registrations, and searches it each time."""

import gc
import os
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from scratch import fresh_namespace

import tdispatch as td
from tdispatch.library import Library

IMPLICIT, EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"
KEYS = ["CPU", "Meta", "AutogradCPU", "Autograd", EXPLICIT, IMPLICIT]
NAMES = ["f", "f.v", "g"]
OWNERS = [0, 1, 2]


class World:
    """One namespace, in the registry and in the model."""

    def __init__(self):
        self.ns = fresh_namespace()
        self.libraries = [Library(self.ns, "FRAGMENT") for _ in OWNERS]
        self.defined = {}  # name: owner
        self.kernels = []  # (owner, name, key, number), oldest first
        self.count = 0

    def define(self, owner, name):
        schema = f"{name}(Tensor x) -> int"
        if name in self.defined:
            with pytest.raises(td.RegistrationError, match="already defined"):
                self.libraries[owner].define(schema)
        else:
            self.libraries[owner].define(schema)
            self.defined[name] = owner

    def register(self, owner, name, key, override):
        number = self.count = self.count + 1
        register = self.libraries[owner].impl
        if not override and self.newest(name, key):
            with pytest.raises(td.RegistrationError, match="already has"):
                register(name, lambda x: number, key, allow_override=False)
        else:
            register(name, lambda x: number, key, allow_override=override)
            self.kernels.append((owner, name, key, number))

    def close(self, owner):
        self.libraries[owner].close()
        self.libraries[owner] = Library(self.ns, "FRAGMENT")
        self.defined = {name: by for name, by in self.defined.items() if by != owner}
        self.kernels = [kernel for kernel in self.kernels if kernel[0] != owner]

    def close_all(self):
        for owner in OWNERS:
            self.close(owner)

    def newest(self, name, *keys):
        """The newest kernel of the first key that has any."""
        found = (k[3] for key in keys for k in reversed(self.kernels) if k[1:3] == (name, key))
        return next(found, None)

    def expected(self, name, backend, grad):
        if name not in self.defined:
            return "undefined"
        layer = ["Autograd" + backend, IMPLICIT, "Autograd"] if grad else []
        if grad and self.newest(name, backend, EXPLICIT):
            layer.remove(IMPLICIT)
        return self.newest(name, *layer, backend, EXPLICIT, IMPLICIT) or "missing"

    def actual(self, name, x):
        short, _, overload = name.partition(".")
        try:
            return getattr(getattr(getattr(td.ops, self.ns), short), overload or "default")(x)
        except AttributeError:
            return "undefined"
        except td.MissingKernelError:
            return "missing"

    def check(self, name):
        for backend in ("CPU", "Meta"):
            for grad in (False, True):
                x = td.ones(1, device=backend.lower()).requires_grad_(grad)
                assert self.actual(name, x) == self.expected(name, backend, grad)


class Machine(RuleBasedStateMachine):
    owners, names = st.sampled_from(OWNERS), st.sampled_from(NAMES)

    def __init__(self):
        super().__init__()
        self.world = World()

    @rule(owner=owners, name=names)
    def define(self, owner, name):
        self.world.define(owner, name)

    @rule(
        owner=owners,
        name=names,
        keys=st.lists(st.sampled_from(KEYS), min_size=1, max_size=3),
        override=st.booleans(),
    )
    def register(self, owner, name, keys, override):
        for key in keys:
            self.world.register(owner, name, key, override)

    @rule(owner=owners)
    def close(self, owner):
        self.world.close(owner)

    @invariant()
    def calls_agree(self):
        for name in NAMES:
            self.world.check(name)

    def teardown(self):
        self.world.close_all()


def test_the_registry_agrees_with_the_model():
    chosen = settings(
        derandomize=True, max_examples=25, stateful_step_count=30, deadline=None, database=None
    )
    run_state_machine_as_test(Machine, settings=chosen)


def walk(world, seed, steps):
    choose = random.Random(seed).choice
    for _ in range(steps):
        owner, name = choose(OWNERS), choose(NAMES)
        step = choose(["define"] * 3 + ["register"] * 6 + ["close"])
        if step == "define":
            world.define(owner, name)
        elif step == "register":
            world.register(owner, name, choose(KEYS), choose([True, True, False]))
        else:
            world.close(owner)
        world.check(name)
    world.close_all()


@pytest.fixture
def hasty_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_it_agrees_from_8_threads_while_layers_come_and_go(hasty_threads):
    def work(seed):
        for part in range(3):
            with td.register_key(f"Thread{seed}"):  # which drops the rows of every thread
                walk(World(), (seed + 1) * 10 + part, 20)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_call_sees_the_old_table_or_the_new_and_never_half_of_each(
    define, lib, leaf, hasty_threads
):
    op = define("f(Tensor x) -> str", lambda x: "old")
    done = threading.Event()

    def call():
        seen = set()
        while not done.is_set():
            seen.add(op(leaf))
        return seen

    def new(keyset, x):
        return "new" if "Autograd" in keyset else "half"

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        try:
            for _ in range(100):
                with Library(lib.ns, "IMPL") as override:
                    td.library.impl(op, ["CPU", "Autograd"], new, lib=override, with_keyset=True)
                    assert op(leaf) == "new"
                assert op(leaf) == "old"
        finally:
            done.set()
    assert set().union(*(caller.result() for caller in callers)) <= {"old", "new"}


def test_it_agrees_in_a_child_that_was_forked_while_another_thread_registered(hasty_threads):
    inherited, done = World(), threading.Event()
    inherited.define(0, "f")
    inherited.register(1, "f", "CPU", True)

    def keep_registering():
        while not done.is_set():
            walk(World(), 0, 10)

    def fork(seed):
        with warnings.catch_warnings(action="ignore"):  # that a process with threads forks
            child = os.fork()
        if child:
            return os.waitpid(child, 0)[1]
        status = 1
        try:
            signal.alarm(60)  # an inherited lock would hang
            inherited.check("f")
            walk(inherited, seed, 30)
            status = 0
        finally:
            os._exit(status)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_registering)
        statuses = [fork(seed) for seed in range(3)]
        done.set()
    busy.result()
    assert statuses == [0, 0, 0]
    inherited.check("f")
    inherited.close_all()


def test_the_10_000th_operator_takes_no_more_work_than_the_first(lib, x):
    def kernel(x):
        return x

    def register(name):
        lib.impl(lib.define(f"{name}(Tensor x) -> Tensor"), kernel, "CPU")
        getattr(getattr(td.ops, lib.ns), name)(x)

    def work(name):
        """How many lines and calls of Python run."""
        events = []

        def trace(_frame, event, _argument):
            events.append(event)
            return trace

        tracer = sys.gettrace()
        gc.disable()
        sys.settrace(trace)
        try:
            register(name)
        finally:
            sys.settrace(tracer)
            gc.enable()
        return len(events)

    register("warm")
    first = work("first")
    schema, fn = (
        td.parse_schema("f(Tensor x) -> Tensor"),
        td.library.get_operator(f"{lib.ns}::warm").table()["CPU"].kernel.fn,
    )
    for i in range(9_997):
        lib.impl(lib.define(schema._replace(name=f"f{i}")), fn, "CPU")
    assert work("last") <= first


def test_a_change_between_autograd_and_the_backend_waits_for_the_next_call(lib):
    lib.define("which(Tensor x) -> Tensor")
    lib.impl("which", lambda x: x * 1, "CPU")
    op = td.library.get_operator(f"{lib.ns}::which")
    base = td.ones(2)
    stale = base[:1]
    base.requires_grad_()  # so Autograd has to make the view again, through the override below

    def getitem(x, index):
        lib.impl("which", lambda x: x * 2, "CPU")
        overrides.close()
        return x[index]

    with Library("core", "IMPL") as overrides:
        overrides.impl("getitem", getitem, "AutogradCPU")
        assert [op(stale).item(), op(stale).item()] == [1, 2]
