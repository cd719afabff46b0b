"""Seeded programs of views, writes and repeated indices, as text that several libraries can run.

A program takes `a` and `b`, and leaves a number in `loss`. To the gradient, `detached(x)` is a
constant, and `unrecorded(x)` adds one to x in place. `OnNumPy` keeps those constants from its first
run, so its finite differences are what backward should give.
"""

import numpy as np

import tdispatch as td

SHAPES = {"a": (3, 4), "b": (4,)}


class OnNumPy:
    def __init__(self, source):
        self.code, self.constants = compile(source, "<program>", "exec"), []

    def __call__(self, a, b):
        earlier = iter(list(self.constants))

        def constant(value):
            kept = next(earlier, None)
            if kept is None:
                self.constants.append(kept := value.copy())
            return kept

        def unrecorded(x):
            x += constant(np.cos(x) - x)

        names = {"xp": np, "array": np.array, "copy": np.ndarray.copy, "a": a, "b": b}
        exec(self.code, names := names | {"detached": constant, "unrecorded": unrecorded})
        return names["loss"]


def on_tdispatch(source, a, b):
    def unrecorded(x):
        with td.no_grad():
            x[...] = td.cos(x)

    def array(values):
        return td.asarray(values, device=a.device)

    names = {"xp": td, "array": array, "copy": td.Tensor.copy, "a": a, "b": b}
    exec(source, names := names | {"detached": td.Tensor.detach, "unrecorded": unrecorded})
    return names["loss"]


def draw_inputs(seed):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape) for shape in SHAPES.values()]


def program(seed, steps=14, *, for_torch=False):
    """`for_torch` leaves out what PyTorch refuses or gets wrong: negative steps, `out=`, operands
    that overlap the target, and writes to a repeated index."""
    writer = _Writer(seed, for_torch)
    for _ in range(steps):
        writer.step()
    terms = (f"(xp.sin({name}) * {writer.constant(name)}).sum()" for name in writer.variables)
    return "\n".join([*writer.lines, f"loss = {' + '.join(terms)}"])


class _Writer:
    """Runs each line on NumPy as it writes it, to know the shapes."""

    def __init__(self, seed, for_torch):
        self.rng, self.for_torch = np.random.default_rng(seed), for_torch
        self.names = dict(zip(SHAPES, draw_inputs(seed), strict=True))
        self.names |= {"xp": np, "array": np.array, "copy": np.ndarray.copy}
        self.names |= {"detached": np.copy, "unrecorded": id}
        self.lines, self.variables = [], []
        self.define("copy(a)")
        self.define("copy(b)")
        # This comes to require grad once it is written. PyTorch then takes older views for leaves.
        self.define(self.constant("a") + " + 0 * a" * for_torch)

    def emit(self, line):
        exec(line, self.names)
        self.lines.append(line)

    def define(self, expression):
        self.variables.append(f"v{len(self.variables)}")
        self.emit(f"{self.variables[-1]} = {expression}")

    def shape(self, expression):
        return np.shape(eval(expression, self.names))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, like):
        return f"array({self.rng.uniform(-1, 1, self.shape(like)).round(2).tolist()})"

    def view(self, x):
        shape = self.shape(x)
        kind = self.pick("index", "index", "index", "transpose", "reshape")
        if kind == "transpose" and len(shape) == 2:
            return f"{x}.T"
        if kind == "reshape":
            return f"{x}.reshape({self.pick('-1', '(-1, 1)', str(shape[::-1]))})"
        items = []
        for size in shape[: self.rng.integers(1, 3)]:
            start = self.rng.integers(size)
            steps = ["::2"] if self.for_torch else ["::2", "::-1"]
            items.append(self.pick(f"{start}", f"{start}:", f":{start + 1}", ":", *steps))
        return f"{x}[{', '.join([*items, '...'])}]"

    def target(self):
        x = self.pick(*self.variables)
        for _ in range(self.rng.integers(3)):
            x = self.view(x)
        return x

    def indices(self, size, shape, repeats=True):
        chosen = self.rng.integers(size, size=shape) if repeats else self.rng.permutation(size)[:2]
        return f"array({chosen.tolist()})"

    def operand(self, like):
        """Something that broadcasts to `like`: a view if one fits, or else a gather."""
        shape = self.shape(like)
        for _ in range(4):
            x = self.pick(self.target(), self.target(), self.view(self.pick("a", "b")))
            if self.shape(x) in (shape, shape[1:]):
                return f"copy({x})" if self.for_torch else x
        size = int(np.prod(self.shape(x)))
        return f"{x}.reshape(-1)[{self.indices(size, shape)}]"

    def value(self, like):
        x, y = self.operand(like), self.operand(like)
        return self.pick(
            x, x, f"xp.sin({x})", f"xp.tanh({x} * {y})", f"({x} - {y}) / 2", f"detached({x}) * {y}"
        )

    def step(self):
        x = self.target()
        kind = self.pick(
            "view", "view", "compute", "update", "update", "assign", "out", "scatter", "unrecorded"
        )
        if kind == "view":
            self.define(self.view(x))
        elif kind == "compute":
            self.define(f"copy((xp.exp(xp.sin({x})) * {self.value(x)})[...])")
        elif kind == "update":
            self.emit(f"{x}[...] {self.pick('+=', '-=', '*=')} {self.value(x)}")
        elif kind == "out" and not self.for_torch:
            call = self.pick(f"multiply({x}, {self.value(x)}", f"tanh({x}", f"sin({x} + 1")
            self.emit(f"xp.{call}, out={x})")
        elif kind == "scatter" and self.shape(x):
            x = f"{x}[{self.indices(self.shape(x)[0], 3, repeats=not self.for_torch)}]"
            self.emit(f"{x} {self.pick('=', '+=', '*=')} 1 * {self.value(x)}")
        elif kind == "unrecorded":
            self.emit(f"unrecorded({x})")
        else:
            self.emit(f"{x}[...] = {self.pick('0.5', self.value(x), self.value(x))}")
