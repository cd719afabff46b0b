"""What the conformance suite prints: a line or two for an operator, and a summary."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tdispatch.testing.checks import Sample, sample_of, subject_of
from tdispatch.testing.refusals import Cause

_INDENT = " " * 8
_LONGEST = 140  # characters of an error's text, or of a call


class Verdict(NamedTuple):
    """An operator is refused if any call of it is, and has failed if any other is wrong."""

    name: str
    status: Literal["passed", "refused", "failed"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.status:8}{self.name}{': ' * bool(self.detail)}{self.detail}"


class Finding(NamedTuple):
    """A verdict, and what is behind it."""

    verdict: Verdict
    cause: Cause | None = None  # of a refusal
    error: Exception | None = None  # of a failure
    rerun: str = ""  # the options that run that failure again


def failure(name: str, error: Exception, seeds: int, large: bool) -> Finding:
    """What differed, and on a second line the call."""
    text = _one_line(str(error))
    if not isinstance(error, AssertionError) or not text:
        text = f"raised {type(error).__name__}{': ' * bool(text)}{text}"
    if subject := subject_of(error):
        text = f"in {subject}, {text}"
    rerun = f"--only {name}{' --large' * large}"
    if sample := sample_of(error):
        rerun += f" --dtypes {sample.dtype} --seeds {max(seeds, sample.seed + 1)}"
        text += f"\n{_INDENT}{_one_line(_call_text(sample))}  [{rerun}]"
    return Finding(Verdict(name, "failed", text), error=error, rerun=rerun)


def first_sentence(error: BaseException) -> str:
    return _one_line(str(error).partition(". ")[0]) or type(error).__name__


def with_cause(refusal: Exception) -> str:
    """A library's own words, from which an author can tell a gap from a mistake."""
    cause = refusal.__cause__
    said = f" ({type(cause).__name__}: {first_sentence(cause)})" if cause else ""
    return first_sentence(refusal) + said


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST - 3]}..."


def _call_text(sample: Sample) -> str:
    args, kwargs = sample()
    parts = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in kwargs.items())]
    return f"{sample.case.name}({', '.join(parts)})"


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_brief, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return str(value) if isinstance(value, np.dtype) else repr(value)


def summary(
    findings: Sequence[Finding], device: str, dtypes: Sequence[str], lacked: Sequence[str], run: str
) -> Iterator[str]:
    """`run` is the command without the options that select. The last line has the counts."""
    failed = [finding for finding in findings if finding.verdict.status == "failed"]
    yield ""
    if lacked:
        yield f"Refused dtypes, which the device can't hold: {', '.join(lacked)}"
    for cause, names in _by_cause(findings):
        yield _listing(f"Refused {cause}", names)
    if failed:
        yield _listing("Failed", [finding.verdict.name for finding in failed])
        yield f"To see the first in full: {run} {failed[0].rerun} --traceback"
    counts = Counter(finding.verdict.status for finding in findings)
    totals = f"{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed"
    yield f"{device}: {totals}, in {', '.join(dtypes)}"


def _by_cause(findings: Sequence[Finding]) -> list[tuple[Cause, list[str]]]:
    """The largest group first. Samples may miss a dtype, so a rarer cause joins a wider one."""
    counts = Counter(finding.cause for finding in findings if finding.cause)
    groups = defaultdict(list)
    for finding in findings:
        if finding.cause:
            wider = next(cause for cause, _ in counts.most_common() if cause.covers(finding.cause))
            groups[wider].append(finding.verdict.name)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _listing(title: str, names: Sequence[str]) -> str:
    return textwrap.fill(f"{title} ({len(names)}): {', '.join(names)}", 100, subsequent_indent="  ")
