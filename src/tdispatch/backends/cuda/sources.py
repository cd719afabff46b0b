"""From formulas to one of CuPy's `ElementwiseKernel`s.

A plain call is a kernel of one formula, and a run under `jit` one of several. Both are compiled
without contraction into FMA, and each step rounds to its dtype, so they agree to the bit.
Numbers are parameters and never text, so a new value needs no new kernel.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cupy

from tdispatch.backends.cuda.formulas import DType, Operand
from tdispatch.backends.generators import Node

_C_TYPES = {
    "bool": "bool", "float16": "float16", "float32": "float", "float64": "double",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned int",
    "uint64": "unsigned long long", "complex64": "complex<float>", "complex128": "complex<double>",
}  # fmt: skip


def c_type(dtype: DType) -> str:
    return _C_TYPES[dtype.name]


def cast(text: str, source: DType, target: DType) -> str:
    """An expression of one dtype as one of another, as `astype` converts."""
    if source == target:
        return text
    if source.name == "float16":
        text = f"float({text})"
    if target.kind == "b":
        return f"({text} != {c_type(source) if source.kind == 'c' else ''}(0))"
    if source.kind == "c" and target.kind != "c":
        text = f"{text}.real()"
    if source.kind in "fc" and target.kind in "iu":
        # A GPU would stop at the dtype's limits, where the host's processors wrap around.
        wide = f"(long long){text}"
        text = f"({text} < 0 ? {wide} : (unsigned long long){text})" if target == "uint64" else wide
    elif source.kind in "biu" and target.kind in "fc":
        text = f"({'double' if target.char in 'dD' else 'float'}){text}"
    return f"static_cast<{c_type(target)}>({text})"


@cache
def header(name: str) -> str:
    """Without its comments, so that a change to one leaves CuPy's cache of kernels valid."""
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return re.sub(r"\s*//.*", "", text) + "\n"


def new_kernel(name: str, inputs: list[str], outputs: list[str], body: str, preamble: str) -> Any:
    half = "#include <cupy/float16.cuh>\n" * ("float16" in body)
    return cupy.ElementwiseKernel(
        ", ".join(inputs),
        ", ".join(outputs),
        body,
        re.sub(r"\W", "_", f"td_{name}"[:80]),
        preamble=half + preamble,
        options=("--fmad=false",),
    )


def kernel_of(
    inputs: Sequence[tuple[DType, bool]],
    nodes: Sequence[Node],
    outputs: Sequence[tuple[int, DType]],
) -> Any:
    """See `Generator.kernel`."""
    dtypes, lines = [dtype for dtype, _ in inputs], []
    for formula, places, wanted, results in nodes:
        given = [(place, dtype) for place, dtype in zip(places, wanted, strict=True) if place >= 0]
        operands = tuple(
            None if place < 0 else Operand(dtype, place < len(inputs) and inputs[place][1])
            for place, dtype in zip(places, wanted, strict=True)
        )
        code = formula.code(operands, results)
        lines += [f"{c_type(dtype)} v{len(dtypes) + i};" for i, dtype in enumerate(results)]
        lines.append("{")
        for i, ((place, dtype), own) in enumerate(zip(given, code.inputs, strict=True)):
            value = cast(cast(f"v{place}", dtypes[place], dtype), dtype, own)
            lines.append(f"typedef {c_type(own)} in{i}_type; const in{i}_type in{i} = {value};")
        for i, own in enumerate(code.outputs):
            lines.append(f"typedef {c_type(own)} out{i}_type; out{i}_type out{i};")
        lines.append(f"{{ {code.body} }}")
        for i, (own, dtype) in enumerate(zip(code.outputs, results, strict=True)):
            lines.append(f"v{len(dtypes)} = {cast(f'out{i}', own, dtype)};")
            dtypes.append(dtype)
        lines.append("}")
    # Only now, since an output may be an input too.
    lines += [f"r{i} = {cast(f'v{at}', dtypes[at], to)};" for i, (at, to) in enumerate(outputs)]
    body, formulas = "\n".join(lines), [node[0] for node in nodes]
    ours = header("arithmetic.cuh") * ("td::" in body)
    return new_kernel(
        "_".join(formula.name for formula in formulas),
        [f"{dtype} v{i}" for i, (dtype, _) in enumerate(inputs)],
        [f"{dtype} r{i}" for i, (_, dtype) in enumerate(outputs)],
        body,
        ours + "".join({formula.preamble for formula in formulas}),
    )
