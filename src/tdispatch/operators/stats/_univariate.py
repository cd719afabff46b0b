"""What distributions of one variable share: `loc`, `scale`, and all that lies outside the support.

A subclass gives its formulas for the standard form, and they only ever see valid parameters and
points of the support. Other elements get typical values first and their own results afterwards.
So no value is read, and the gradient of such an element is 0 and not 0 times NaN.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import and_
from typing import Any, ClassVar

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators.special._pieces import as_doubles, refusing
from tdispatch.operators.stats._masking import as_count, flat_if_infinite

Formula = Callable[..., Any]  # of a standard point, and then the shape parameters
_HARMLESS = 0.37  # as every operand of a tail, it meets no pole


def _log_of(chance: Formula, rest: Formula, tail: Formula | None, *operands: Tensor) -> Any:
    """Near 1 a probability has lost the digits that its logarithm is made of.

    Near 0 it underflows, and the derivatives of its logarithm overflow sooner: `tail` takes over.
    """
    small = chance(*operands)
    is_large, is_zero = small > 0.5, small == 0
    is_far, far = is_zero, -math.inf
    is_tiny = small < float(np.finfo(small.dtype).tiny) ** 0.5
    if tail is not None and peek_any(is_tiny) is not False:
        is_found = is_tiny & core.isfinite(tail(*(x.detach() for x in operands)))
        found = tail(*(core.where(is_found, x, _HARMLESS) for x in operands))
        is_far, far = is_zero | is_found, core.where(is_found, found, -math.inf)
    large = core.log1p(-core.where(is_large, rest(*operands), 0))
    plain = core.log(core.where(is_large | is_far, 1, small))
    return core.where(is_large, large, core.where(is_far, far, plain))


class Univariate:
    """A frozen distribution of one variable."""

    _low: ClassVar[float] = -math.inf
    _high: ClassVar[float] = math.inf
    _typical: ClassVar[float] = 0.5  # a standard point that is in the support for any parameters
    # SciPy counts an infinity into the support. At this one its formula may be inf - inf, or NaN.
    _wild_end: ClassVar[float | None] = None
    # The shape parameters, if `cdf` and its kin have no derivatives by them.
    _constants: ClassVar[tuple[str, ...]] = ()
    _cdf: Formula
    _sf: Formula
    # `_logcdf` and `_logsf` where the probability is tiny. They may give NaN to pass.
    _left_tail: Formula | None = None
    _right_tail: Formula | None = None

    def _freeze(self, *parameters: Any) -> None:
        self._parameters = parameters

    def _cumulative(self, formula: Formula, x: Any, below: float, above: float) -> Tensor:
        raise NotImplementedError

    def _refusing(self, result: Tensor, shapes: list[Any]) -> Tensor:
        """An operator would name its own argument, which the caller has never seen."""
        for name, shape in zip(self._constants, shapes, strict=False):
            message = (
                f"td.stats has no derivative for '{name}' of a cumulative probability or a "
                f"quantile. If {name} is a constant, pass {name}.detach()"
            )
            result = refusing(result, shape, message)
        return result

    def _outside(self, logarithm: Formula, z: Tensor, shapes: list[Any], is_log: bool) -> Any:
        """The density or mass, or its logarithm, at points that the formulas don't get."""
        if self._wild_end is None:
            return -math.inf if is_log else 0
        end = core.full((), self._wild_end, dtype=z.dtype, device=z.device)
        value = core.where(z == end, logarithm(end, *(x.detach() for x in shapes)), -math.inf)
        return value if is_log else core.exp(value)

    def _logcdf(self, z: Tensor, *shapes: Any) -> Any:
        return _log_of(self._cdf, self._sf, self._left_tail, z, *shapes)

    def _logsf(self, z: Tensor, *shapes: Any) -> Any:
        return _log_of(self._sf, self._cdf, self._right_tail, z, *shapes)

    def cdf(self, x: Any) -> Tensor:
        """The probability of x or less."""
        return self._cumulative(self._cdf, x, 0, 1)

    def logcdf(self, x: Any) -> Tensor:
        """The logarithm of `cdf`."""
        return self._cumulative(self._logcdf, x, -math.inf, 0)

    def sf(self, x: Any) -> Tensor:
        """1 - cdf, accurate where it is small."""
        return self._cumulative(self._sf, x, 1, 0)

    def logsf(self, x: Any) -> Tensor:
        """The logarithm of `sf`."""
        return self._cumulative(self._logsf, x, 0, -math.inf)


def _finished(value: Any, is_inside: Tensor, outside: Any, is_defined: Tensor) -> Tensor:
    result: Tensor = core.where(is_defined, core.where(is_inside, value, outside), math.nan)
    return result


class Continuous(Univariate):
    """`(x - loc) / scale` has the standard form. Every shape parameter must be positive."""

    _has_edges: ClassVar[bool] = True  # whether the ends of the support belong to it
    _logpdf: Formula
    _ppf: Formula

    def __init__(self, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale)

    def _pdf(self, z: Tensor, *shapes: Any) -> Any:
        return core.exp(self._logpdf(z, *shapes))

    def pdf(self, x: Any) -> Tensor:
        """The density at x."""
        return self._density(x, is_log=False)

    def logpdf(self, x: Any) -> Tensor:
        """The logarithm of `pdf`."""
        return flat_if_infinite(self._density(x, is_log=True))

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Tensor:
        """The inverse of `cdf`."""
        q, loc, scale, shapes, is_valid = self._operands(q)
        is_inside = (q > 0) & (q < 1)
        ends = core.where(q == 0, self._low, core.full_like(q.detach(), self._high))
        is_edge = ((q == 0) | (q == 1)) & core.isfinite(ends)
        if self._has_edges:
            is_inside = is_inside | is_edge
        elif q.requires_grad:  # no density at 0, so a slope that is infinite, as a root's is
            ends = core.where(is_edge, core.sqrt(core.where(is_edge, q + 0.0, 1)), ends)
        z = core.where(is_inside, self._ppf(core.where(is_inside, q, 0.5), *shapes), ends)
        finite = core.where(core.isinf(z), 0, z) * scale + loc
        is_defined = is_valid & (q >= 0) & (q <= 1)
        result = _finished(finite, core.isfinite(z), z.detach() + loc.detach(), is_defined)
        return self._refusing(result, shapes)

    def _operands(self, x: Any) -> tuple[Any, Any, Any, list[Any], Any]:
        """x, `loc`, `scale`, the shapes, and where those are valid. Elsewhere they are now 1."""
        x, loc, *positive = as_doubles("td.stats", x, *self._parameters)
        scale, *shapes = (core.where(each > 0, each, 1) for each in positive)
        return x, loc, scale, shapes, reduce(and_, (each > 0 for each in positive))

    def _standard(self, offset: Tensor, scale: Tensor, is_inside: Tensor) -> Any:
        """The division is masked on both sides, since its slope by `scale` holds the quotient."""
        return core.where(is_inside, core.where(is_inside, offset, 0) / scale, self._typical)

    @np.errstate(all="ignore")
    def _density(self, x: Any, is_log: bool) -> Tensor:
        formula = self._logpdf if is_log else self._pdf
        x, loc, scale, shapes, is_valid = self._operands(x)
        offset = x - loc
        z = offset.detach() / scale.detach()
        is_inside = (z > self._low) & (z < self._high)
        if self._has_edges and self._low == 0:
            is_inside = is_inside | (z == 0) | ((z == self._high) & core.isfinite(z))
        value = formula(self._standard(offset, scale, is_inside), *shapes)
        if is_log:
            value = value - core.log(scale)
        else:
            is_pole = core.isinf(value)
            finite = core.where(is_pole, 0, value) / scale
            value = core.where(is_pole, math.inf / scale.detach(), finite)
        outside = self._outside(self._logpdf, z, shapes, is_log)
        return _finished(value, is_inside, outside, is_valid & (z == z))

    @np.errstate(all="ignore")
    def _cumulative(self, formula: Formula, x: Any, below: float, above: float) -> Tensor:
        x, loc, scale, shapes, is_valid = self._operands(x)
        offset = x - loc
        z = offset.detach() / scale.detach()
        is_inside = (z > self._low) & (z < self._high)
        value = formula(self._standard(offset, scale, is_inside), *shapes)
        outside = core.where(z <= self._low, below, core.full_like(z, above))
        return self._refusing(_finished(value, is_inside, outside, is_valid & (z == z)), shapes)


class Discrete(Univariate):
    """`k - loc` has the standard form."""

    _low = _typical = 0
    _typical_shapes: ClassVar[tuple[float, ...]]
    _is_valid: Formula  # of the shape parameters alone
    _pmf: Formula
    _logpmf: Formula

    def _last(self, *shapes: Any) -> Any:
        """The upper end of the support."""
        return self._high

    def pmf(self, k: Any) -> Tensor:
        """The probability of k."""
        return self._mass(k, is_log=False)

    def logpmf(self, k: Any) -> Tensor:
        """The logarithm of `pmf`."""
        return flat_if_infinite(self._mass(k, is_log=True))

    def _operands(self, k: Any, is_mass: bool) -> tuple[Any, list[Any], Any]:
        """The standard k, the shapes, and where those are valid. Elsewhere they are now typical."""
        k, loc, *shapes = as_doubles("td.stats", k, *self._parameters)
        if is_mass:
            k, loc = as_count(k, "k"), as_count(loc, "loc")
        is_valid, k = self._is_valid(*shapes), k - loc
        pairs = zip(shapes, self._typical_shapes, strict=True)
        return k, [core.where(is_valid, *pair) for pair in pairs], is_valid & (k == k)

    @np.errstate(all="ignore")
    def _mass(self, k: Any, is_log: bool) -> Tensor:
        formula = self._logpmf if is_log else self._pmf
        k, shapes, is_defined = self._operands(k, is_mass=True)
        is_inside = (k >= self._low) & (k <= self._last(*shapes)) & (k % 1 == 0)
        outside = self._outside(self._logpmf, k, shapes, is_log)
        value = formula(core.where(is_inside, k, self._typical), *shapes)
        return _finished(value, is_inside, outside, is_defined)

    @np.errstate(all="ignore")
    def _cumulative(self, formula: Formula, x: Any, below: float, above: float) -> Tensor:
        x, shapes, is_defined = self._operands(x, is_mass=False)
        k = core.floor(x.detach())
        is_inside = (k >= self._low) & (k < self._last(*shapes))
        value = formula(core.where(is_inside, k, self._typical), *shapes)
        outside = core.where(k < self._low, below, core.full_like(k, above))
        result = _finished(value, is_inside, outside, is_defined)
        if x.requires_grad:  # a step function, whose slope is 0
            result = result + core.where(core.zeros_like(is_inside), x, 0)
        return self._refusing(result, shapes)
