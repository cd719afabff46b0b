"""The conformance suite: each built-in on one device, held against the CPU."""

import argparse
import fnmatch
import re
import shlex
import textwrap
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module

import numpy as np

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.testing.backend_checks import (
    check_forms_on_backend,
    check_gradients_on_backend,
    check_on_backend,
    check_strides_on_backend,
)
from tdispatch.testing.cases import built_in_names, case_for, enlarged
from tdispatch.testing.refusals import NO_DTYPE, Cause, cause_of, is_dtype_not_held, most_telling
from tdispatch.testing.reports import Finding, Verdict, failure, first_sentence, summary, with_cause
from tdispatch.testing.samples import Case


def dtypes_on(device: str) -> list[str]:
    """The dtypes that a device can hold, in a vector or else in a matrix."""
    refusals = []

    def holds(dtype: str, shape: tuple[int, ...]) -> bool:
        try:
            td.asarray(np.zeros(shape, dtype), device=device).to_device("cpu")
        except Exception as error:
            if not is_dtype_not_held(error):
                raise
            refusals.append(error)
            return False
        return True

    held = [dtype for dtype in NAMES if holds(dtype, (1,)) or holds(dtype, (1, 1))]
    if not held:
        raise refusals[0]
    return held


def judge(name: str, device: str, dtypes: Sequence[str], seeds: int) -> Verdict:
    """Check values, dtypes, errors, views, gradients, and the `out=` and in-place forms."""
    return _examine(name, device, dtypes, seeds).verdict


def _examine(
    name: str, device: str, dtypes: Sequence[str], seeds: int, large: bool = False
) -> Finding:
    refusals: list[Exception] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            case = enlarged(case_for(name)) if large else case_for(name)
            valid = _check(case, device, dtypes, seeds, refusals)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "scipy":
            return Finding(Verdict(name, "refused", first_sentence(error)), Cause("without SciPy"))
        return failure(name, error, seeds, large)
    if refusals:
        extent = f"right in {valid} of its calls, but " if valid else ""
        detail = extent + with_cause(most_telling(refusals))
        return Finding(Verdict(name, "refused", detail), cause_of(refusals, valid))
    if not valid:
        return Finding(Verdict(name, "refused", "it needs a dtype that the device lacks"), NO_DTYPE)
    return Finding(Verdict(name, "passed"))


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
    check_strides_on_backend(case, device, widest[0] or dtypes[:1], seeds)
    if case.forms:
        tried = check_forms_on_backend(
            case, device, dtypes, (seeds + 1) // 2, refusals
        ) or check_forms_on_backend(case, device, dtypes, seeds, refusals)
        assert tried or refusals, "no sample is a valid call of its out= and in-place forms"
    return valid


def _shard(text: str) -> slice:
    found = re.fullmatch("([0-9]+)/([0-9]+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"a shard is like 3/16, from 1/16 to 16/16, got {text!r}")
    return slice(int(found[1]) - 1, None, int(found[2]))


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 if an operator failed."""
    parser = argparse.ArgumentParser("python -m tdispatch.testing", description=__doc__)
    add = parser.add_argument
    add("device", metavar="DEVICE", help="such as cuda:0")
    add("--import", dest="modules", metavar="MODULE", action="append", help="import this first")
    add("--only", metavar="NAME", nargs="+", default=["*"], help="operators; * is a wildcard")
    add("--dtypes", metavar="DTYPE", nargs="+", choices=NAMES, help="default: all that it holds")
    add("--seeds", metavar="N", type=int, default=4, help="calls for each dtype (default: 4)")
    add("--large", action="store_true", help="with long axes, and without float16")
    add("--shard", metavar="I/N", type=_shard, default=slice(None), help="the Ith of N parts")
    add("--traceback", action="store_true", help="show each failure in full, with its values")
    options = parser.parse_args(arguments)
    try:
        for module in options.modules or ():
            import_module(module)
        held = dtypes_on(options.device)
    except (ImportError, NotImplementedError, TypeError, ValueError) as error:
        parser.error(str(error))
    dtypes = [dtype for dtype in held if dtype in (options.dtypes or held)]
    if options.large:  # a long sum in float16 depends on its order by more than any tolerance
        dtypes = [dtype for dtype in dtypes if dtype != "float16"]
        if options.dtypes == ["float16"]:
            parser.error("--large leaves out float16, so there is nothing to run")
    known = built_in_names()
    for pattern in options.only:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no built-in is named {pattern}")
    if options.seeds < 1 or not dtypes:
        parser.error(f"there is nothing to run: it needs a seed, and a dtype of {', '.join(held)}")
    chosen = [name for name in known if any(fnmatch.fnmatchcase(name, p) for p in options.only)]
    findings = []
    for name in chosen[options.shard]:
        finding = _examine(name, options.device, dtypes, options.seeds, options.large)
        findings.append(finding)
        print(finding.verdict, flush=True)
        if options.traceback and finding.error is not None:
            print(textwrap.indent("".join(traceback.format_exception(finding.error)), "    "))
    lacked = [dtype for dtype in options.dtypes or NAMES if dtype not in held]
    imports = [word for module in options.modules or () for word in ("--import", module)]
    run = f"{parser.prog} {shlex.join([options.device, *imports])}"
    print(*summary(findings, options.device, dtypes, lacked, run), sep="\n")
    return int(any(finding.verdict.status == "failed" for finding in findings))
