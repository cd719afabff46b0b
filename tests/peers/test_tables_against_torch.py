"""Our computed table beside PyTorch's, for every combination of kernels."""

import itertools
import re

import torch

import tdispatch as td

ENTRIES = ["CPU", "CUDA", "AutogradCPU", "AutogradCUDA"]
ALIASES = [
    "Autograd",
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
]
KEYS = ENTRIES + ALIASES


def torchs_table(keys):
    """For each entry, the key whose kernel fills it; None for a fallback or nothing."""
    lib = torch._C._dispatch_library("FRAGMENT", "peer_table", "")
    try:
        lib.def_("f(Tensor x) -> Tensor")
        for key in keys:
            lib.impl_t_t("f", key, f"from_{key}")
        dump = torch._C._dispatch_dump_table("peer_table::f")
    finally:
        lib.reset()
    filled = dict(re.findall(r"(?m)^(\w+): from_(\w+)", dump))
    return {entry: filled.get(entry) for entry in ENTRIES}


def our_table(keys):
    with td.library.Library("peer_table", "FRAGMENT") as lib:
        lib.define("f(Tensor x) -> Tensor")
        for key in keys:
            lib.impl("f", lambda x: x, key)
        table = td.ops.peer_table.f.table()
    filled_by = {"fallback": None, "missing": None}
    origins = {entry: table[entry].origin for entry in ENTRIES}
    return {
        e: e if origin == "kernel" else filled_by.get(origin, origin)
        for e, origin in origins.items()
    }


def test_every_combination_of_backend_autograd_and_alias_kernels_fills_the_same_entries():
    combinations = [keys for n in range(len(KEYS) + 1) for keys in itertools.combinations(KEYS, n)]
    assert len(combinations) == 256
    for keys in combinations:
        assert our_table(keys) == torchs_table(keys), keys
