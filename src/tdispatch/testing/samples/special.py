"""The references are the definitions, which are accurate on small arguments."""

from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _floating(x: Any, *others: Any) -> Any:
    return x.astype(np.result_type(x, *(other for other in others if other is not None), 1.0))


def _expit(x: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError
    return 1 / (1 + np.exp(-x.astype(x.dtype if x.dtype == np.float32 else float)))


def _softmax(x: Any, axis: Any) -> Any:
    terms = np.exp(_floating(x) - _floating(x).max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _sum_of_terms(a: Any, axis: Any, b: Any, keepdims: bool) -> Any:
    terms = np.exp(_floating(a, b))
    return (terms if b is None else terms * b).sum(axis, keepdims=keepdims)


def _signed_logsumexp(*args: Any) -> Any:
    total = _sum_of_terms(*args)
    return np.log(abs(total)), np.sign(total)


@samples("special_expit", reference=_expit, exact=False)
def _(draw: Draw) -> Call:
    return call(draw.array())


@samples("special_softmax", reference=_softmax, exact=False, orders=True)
@samples(
    "special_log_softmax", reference=lambda *args: np.log(_softmax(*args)), exact=False, orders=True
)
def _(draw: Draw) -> Call:
    x = draw.array(low=-1, high=1, special=False)
    return call(x, draw.axes(x.ndim))


def _logsumexp_call(draw: Draw, sign: int) -> Call:
    a = draw.array(draw.shape(min_side=draw.smooth), low=-1, high=1, special=False)
    weights = draw.array(draw.broadcastable(a.shape), draw.other_dtype(), low=1, special=False)
    b = np.asarray(weights * sign if weights.dtype.kind == "f" else weights)
    return call(a, draw.axes(a.ndim), b if draw.flag() else None, draw.flag())


@samples("special_logsumexp", reference=lambda *args: np.log(_sum_of_terms(*args)), exact=False)
def _(draw: Draw) -> Call:
    return _logsumexp_call(draw, 1)


@samples("special_signed_logsumexp", reference=_signed_logsumexp, exact=False)
def _(draw: Draw) -> Call:
    return _logsumexp_call(draw, draw.choice((1, -1)))
