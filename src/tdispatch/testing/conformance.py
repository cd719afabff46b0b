"""The conformance suite: each built-in on one device, held against the CPU."""

import argparse
import fnmatch
import traceback
import warnings
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import Literal, NamedTuple

import numpy as np

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.errors import MissingDtypeError
from tdispatch.testing.backend_checks import (
    CLEAR_REFUSALS,
    check_gradients_on_backend,
    check_on_backend,
)
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.checks import check_forms, compare_forms
from tdispatch.testing.samples import Case


class Verdict(NamedTuple):
    """An operator is refused if any call of it is, and has failed if any other is wrong."""

    name: str
    status: Literal["passed", "refused", "failed"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.status:8}{self.name}{': ' * bool(self.detail)}{self.detail}"


def dtypes_on(device: str) -> list[str]:
    """The dtypes that a device can hold."""

    def holds(dtype: str) -> bool:
        try:
            td.asarray(np.zeros(1, dtype), device=device).to_device("cpu")
        except MissingDtypeError:
            return False
        return True

    return list(filter(holds, NAMES))


def judge(name: str, device: str, dtypes: Sequence[str], seeds: int) -> Verdict:
    """Check values, dtypes, errors, views, gradients, and the `out=` and in-place forms."""
    refusals: list[Exception] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            valid = _check(case_for(name), device, dtypes, seeds, refusals)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "scipy":
            return Verdict(name, "refused", str(error).partition(". ")[0])
        lines = "".join(traceback.format_exception(error)).rstrip().splitlines()
        return Verdict(name, "failed", "\n    ".join([type(error).__name__, *lines]))
    if refusals:
        extent = f"{len(refusals)} calls, and {valid} others are right: " if valid else ""
        return Verdict(name, "refused", extent + str(refusals[0]).partition(". ")[0])
    if not valid:
        return Verdict(name, "refused", "it needs a dtype that the device lacks")
    return Verdict(name, "passed")


def _check(
    case: Case, device: str, dtypes: Sequence[str], seeds: int, refusals: list[Exception]
) -> int:
    held = dtypes_on(device)
    valid = check_on_backend(case, device, dtypes, seeds, refusals, held)
    for dtype in held:  # an operator must not pass untried, for want of a sample that it takes
        if not valid and not refusals:
            dtypes, seeds = [dtype], max(seeds, 4)
            valid = check_on_backend(case, device, dtypes, seeds, refusals, held)
    if not valid:
        return 0
    widest = [[d for d in dtypes if d.startswith(kind)][-1:] for kind in ("float", "complex")]
    smooth = [dtype for found in widest for dtype in found if dtype != "float16"]
    check_gradients_on_backend(case, device, smooth, (seeds + 1) // 2, refusals, held)
    if case.forms and not refusals:
        try:
            if not compare_forms(case, device, widest[0] or dtypes[:1], (seeds + 1) // 2):
                check_forms(case, device, dtypes, seeds)
        except CLEAR_REFUSALS as refusal:
            refusals.append(refusal)
    return valid


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 if an operator failed."""
    parser = argparse.ArgumentParser("python -m tdispatch.testing", description=__doc__)
    add = parser.add_argument
    add("device", metavar="DEVICE", help="such as cuda:0")
    add("--import", dest="modules", metavar="MODULE", action="append", help="import this first")
    add("--only", metavar="NAME", nargs="+", default=["*"], help="operators; * is a wildcard")
    add("--dtypes", metavar="DTYPE", nargs="+", choices=NAMES, help="default: all that it holds")
    add("--seeds", metavar="N", type=int, default=4, help="calls for each dtype (default: 4)")
    options = parser.parse_args(arguments)
    try:
        for module in options.modules or ():
            import_module(module)
        held = dtypes_on(options.device)
    except (ImportError, TypeError, ValueError) as error:
        parser.error(str(error))
    dtypes = [dtype for dtype in held if dtype in (options.dtypes or held)]
    known = built_in_names()
    for pattern in options.only:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no built-in is named {pattern}")
    if options.seeds < 1 or not dtypes:
        parser.error(f"there is nothing to run: it needs a seed, and a dtype of {', '.join(held)}")
    counts: Counter[str] = Counter()
    for name in known:
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.only):
            verdict = judge(name, options.device, dtypes, options.seeds)
            counts[verdict.status] += 1
            print(verdict, flush=True)
    totals = ", ".join(f"{counts[status]} {status}" for status in ("passed", "refused", "failed"))
    print(f"{options.device}: {totals}, in {', '.join(dtypes)}")
    return int(counts["failed"] > 0)
