"""Times every built-in against NumPy, and prints the ratios from the worst up.

    python benchmarks/every_operator.py [PATTERN] [--size small] [--rounds 20]

A call is the operator's test sample at the wanted size, without the arguments that are defaults.
Where that is not what people write, it is the source in `CALLS`. Both libraries run the same text.
"""

import argparse
import re
import statistics
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.special

import tdispatch as td
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.draws import Array, Draw, Shape
from tdispatch.tools.bench.timing import best_times, loop_of

Names = dict[str, Any]


class Size(NamedTuple):
    length: int  # of a vector
    side: int  # of a matrix


SIZES = {"small": Size(8, 4), "1000": Size(1000, 32), "1000000": Size(1_000_000, 1000)}
CUBIC_SIDE = 200  # for what takes cubic time, or the whole run would take an hour
CUBIC = re.compile(
    r"matmul|dot|tensordot|einsum|linalg_(?!norm|\w+_norm|trace|diagonal|outer|cross)"
)
BOUNDS = (0.5, 0.7, 0.8, 1.05)

# Operators for backends and formulas to call, which NumPy has no spelling for.
WITHOUT_PEER = re.compile(r"upsample_|transfer|constant|cast|rint")

# The names are those of `operands`. After `#` comes NumPy's spelling, where it has another.
CALLS = {
    "allclose": ["xp.allclose(a, b)"],
    "arange": ["xp.arange(n)"],
    "argsort": ["xp.argsort(a) # xp.argsort(a, stable=True)"],
    "array": ["xp.array(a)", "xp.array(numbers)"],
    "asarray": ["xp.asarray(a)"],
    "astype": ["xp.astype(a, xp.float32)"],
    "broadcast_arrays": ["xp.broadcast_arrays(m, row)"],
    "broadcast_to": ["xp.broadcast_to(row, (side, side))"],
    "clip": ["xp.clip(a, 0.3, 0.6)"],
    "concat": ["xp.concat([a, b])"],
    "concatenate": ["xp.concatenate([m, k], axis=1)"],
    "copy": ["a.copy()"],
    "cumulative_prod": ["xp.cumulative_prod(m, axis=1)"],
    "cumulative_sum": ["xp.cumulative_sum(a)"],
    "diag": ["xp.diag(row)"],
    "diagonal": ["m.diagonal()"],
    "diff": ["xp.diff(a)"],
    "dot": ["xp.dot(m, row)"],
    "einsum": ["xp.einsum('ij,jk->ik', m, k)", "xp.einsum('ij,ij->i', m, k)"],
    "expand_dims": ["xp.expand_dims(a, 0)"],
    "eye": ["xp.eye(side)"],
    **{f"fft_{name}": [f"xp.fft.{name}(n)"] for name in ("fftfreq", "rfftfreq")},
    **{
        f"fft_{name}": [f"xp.fft.{name}(m)"]
        for name in ("fftn", "ifftn", "rfftn", "irfftn", "fftshift", "ifftshift")
    },
    "flatten": ["m.flatten()"],
    "full": ["xp.full(n, 0.5)"],
    "full_like": ["xp.full_like(a, 0.5)"],
    "gather": ["a[places]"],
    "getitem": ["a[1:5]", "m[1, 2]"],
    "imag": ["z.imag"],
    "isclose": ["xp.isclose(a, b)"],
    "isin": ["xp.isin(a, b)", "xp.isin(places, columns)"],
    "linalg_cross": ["xp.linalg.cross(points, points)"],
    "linalg_diagonal": ["xp.linalg.diagonal(m)"],
    "linalg_matrix_norm": ["xp.linalg.matrix_norm(m)"],
    "linalg_matrix_power": ["xp.linalg.matrix_power(m, 3)"],
    "linalg_norm": ["xp.linalg.norm(a)", "xp.linalg.norm(m, axis=1)"],
    "linalg_outer": ["xp.linalg.outer(row, row)"],
    "linalg_solve": ["xp.linalg.solve(m, row)"],
    "linalg_trace": ["xp.linalg.trace(m)"],
    "linspace": ["xp.linspace(0, 1, n)"],
    "masked_gather": ["a[mask]", "m[m_mask]"],
    "masked_scatter_": ["a[mask] = 0.5", "m[m_mask] = 0.5"],
    "matmul": ["m @ k"],
    "meshgrid": ["xp.meshgrid(row, row)"],
    "moveaxis": ["xp.moveaxis(m, 0, 1)"],
    "pad": ["xp.pad(m, 1)", "xp.pad(a, 2, 'edge')"],
    "permute_dims": ["xp.permute_dims(m, (1, 0))"],
    "prod": ["xp.prod(a)"],
    "ravel": ["m.ravel()"],
    "real": ["z.real"],
    "repeat": ["xp.repeat(a, 2)"],
    "reshape": ["a.reshape((2, -1))"],
    "roll": ["xp.roll(a, 3)"],
    "round": ["xp.round(a)", "xp.round(a, 2)"],
    "scatter_": ["a[places] = b"],
    "scatter_add_": ["xp.ops.core.scatter_add_(a, [places], b) # xp.add.at(a, places, b)"],
    "searchsorted": ["xp.searchsorted(ordered, a)"],
    "setitem": ["a[1:] = b[1:]"],
    "sort": ["xp.sort(a)"],
    **{
        f"special_{name}": [f"xp.special.{name}(a) # special.{name}(a)"]
        for name in ("expit", "softmax", "log_softmax", "logsumexp", "erf", "gammaln")
    },
    "special_signed_logsumexp": [
        "xp.special.logsumexp(a, return_sign=True) # special.logsumexp(a, return_sign=True)"
    ],
    "squeeze": ["xp.squeeze(column)"],
    "stack": ["xp.stack([a, b])"],
    "take": ["xp.take(a, places)", "xp.take(m, columns, axis=1)"],
    "take_along_axis": ["xp.take_along_axis(m, ranks, axis=1)"],
    "tensordot": ["xp.tensordot(m, k, 1)"],
    "tile": ["xp.tile(a, 2)"],
    "to_device": ["a.to_device('cpu')"],
    "tril": ["xp.tril(m)"],
    "triu": ["xp.triu(m)"],
    "unstack": ["xp.unstack(m)"],
    "vecdot": ["xp.vecdot(m, k)"],
    "where": ["xp.where(mask, a, b)"],
}
# Functions that are no operators. They take no elements, so they run at one size.
QUESTIONS = {
    "can_cast": ["xp.can_cast(a.dtype, xp.float32)"],
    "finfo": ["xp.finfo(a.dtype)"],
    "iinfo": ["xp.iinfo(places.dtype)"],
    "isdtype": ["xp.isdtype(a.dtype, 'real floating')"],
    "result_type": ["xp.result_type(a, places)"],
}


@cache
def operands(size: Size) -> Names:
    rng, (n, side) = np.random.default_rng(0), size
    a, b = rng.random((2, n))
    m, k = rng.random((2, side, side))
    return {
        "n": n, "side": side, "a": a, "b": b, "m": m, "k": k, "z": a + 1j * b, "mask": a < b,
        "ordered": np.sort(a), "numbers": a.tolist(), "column": a[:, None], "row": rng.random(side),
        "places": rng.permutation(n), "columns": rng.permutation(side), "ranks": np.argsort(m),
        "points": rng.random((n // 3, 3)), "m_mask": m < k,
    }  # fmt: skip


class Plain(Draw):
    """Contiguous arrays of one dtype and size. Of several options it takes None, or the first."""

    def __init__(self, dtype: str, size: Size) -> None:
        super().__init__("", 0, dtype, smooth=True)
        self.size = size

    def flag(self, chance: float = 0.5) -> bool:
        return False

    def choice(self, options: Sequence[Any]) -> Any:
        return None if any(option is None for option in options) else options[0]

    def shape(self, min_dims: int = 0, max_dims: int = 3, min_side: int = 0) -> Shape:
        return (self.size.side,) * 2 if min_dims > 1 else (self.size.length,)

    def broadcastable(self, shape: Shape) -> Shape:
        return shape

    def axis(self, ndim: int) -> int:
        return -1

    def axes(self, ndim: int) -> None:
        return None

    def laid_out(self, values: Array) -> Array:
        return values


def sampled(name: str, size: Size) -> tuple[str, Names]:
    """The source of a call, and the arrays that it names."""
    case = case_for(name)
    args, kwargs = case.sample(Plain("int64" if name.startswith("bitwise") else "float64", size))
    defaults = {argument.name: argument.default for argument in case.op.schema.arguments}
    arrays: Names = {}
    words = []
    for key, value in [*zip(defaults, args, strict=False), *kwargs.items()]:
        if isinstance(value, np.ndarray):
            arrays[key] = value
            words.append(key)
        elif value and value != defaults[key]:
            words.append(f"{key}={value!r}" if key in kwargs else repr(value))
    function = re.sub(r"^(linalg|fft)_", r"\1.", name)
    return f"xp.{function}({', '.join(words)})", arrays


def calls(pattern: str, size: Size) -> Iterator[tuple[str, Names]]:
    written = CALLS | QUESTIONS
    for name in [*built_in_names(), *(QUESTIONS if size == SIZES["small"] else ())]:
        if WITHOUT_PEER.match(name) or not re.search(pattern, name):
            continue
        if name not in written and case_for(name).by_scipy:
            continue  # one mechanism, which `erf` and `gammaln` stand for
        own = size._replace(side=min(size.side, CUBIC_SIDE)) if CUBIC.match(name) else size
        if name in written:
            yield from ((source, operands(own)) for source in written[name])
        else:
            yield sampled(name, own)


def sides_of(source: str, names: Names) -> tuple[tuple[str, Names], tuple[str, Names]]:
    """Ours and NumPy's. They work on the same memory, since its alignment can decide the time."""
    ours, _, theirs = source.partition(" # ")
    names = {key: value for key, value in names.items() if re.search(rf"\b{key}\b", source)}
    arrays = {key: value.copy() for key, value in names.items() if isinstance(value, np.ndarray)}
    tensors = {key: td.asarray(value) for key, value in arrays.items()}
    return (
        (ours, names | tensors | {"xp": td}),
        (theirs or ours, names | arrays | {"xp": np, "special": scipy.special}),
    )


def report(label: str, pattern: str, rounds: int) -> str:
    """Print a table, and return its summary, which lists the calls that are over every bound."""
    rows = []
    for source, names in calls(pattern, SIZES[label]):
        ours, theirs = sides_of(source, names)
        times = best_times({"ours": loop_of(*ours), "theirs": loop_of(*theirs)}, rounds)
        rows.append((times["ours"] / times["theirs"], times["ours"], times["theirs"], ours[0]))
    print(f"\n{'ratio':>6} {'tdispatch µs':>13} {'NumPy µs':>11}  size: {label}")
    rows.sort(reverse=True)
    for ratio, seconds, peer, source in rows:
        print(f"{ratio:6.2f} {seconds * 1e6:13.2f} {peer * 1e6:11.2f}  {source}")
    ratios = [row[0] for row in rows]
    if not ratios:
        return f"{label}: no operator matches {pattern!r}"
    within = (f"{sum(ratio <= bound for ratio in ratios)} within {bound}" for bound in BOUNDS)
    median = statistics.median(ratios)
    over = (f"{row[0]:6.2f}  {row[3]}" for row in rows if row[0] > BOUNDS[-1])
    return "\n".join(
        [f"{label}: {len(ratios)} calls, median {median:.2f}, {', '.join(within)}", *over]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time every built-in against NumPy.")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--size", choices=SIZES, action="append", help="by default all")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("error")  # or a call would be timed with the cost of a warning
    summaries = [report(size, options.pattern, options.rounds) for size in options.size or SIZES]
    print("", *summaries, sep="\n")


if __name__ == "__main__":
    main()
