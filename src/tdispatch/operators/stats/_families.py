"""SciPy's two spellings: `norm.logpdf(x, loc, scale)` is `norm(loc, scale).logpdf(x)`.

A distribution's class is the frozen one, which holds its parameters. A family wraps that class.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any, Generic, ParamSpec, TypeVar

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators.stats._univariate import Continuous, Discrete

P = ParamSpec("P")
Frozen = TypeVar("Frozen")


class Family(Generic[P, Frozen]):
    """A call with the parameters gives a frozen distribution."""

    def __init__(self, name: str, frozen: Callable[P, Frozen]) -> None:
        self.name, self._frozen = name, frozen
        self.__doc__, self.__module__ = frozen.__doc__, frozen.__module__
        self.__signature__ = signature(frozen)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Frozen:
        return self._frozen(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<distribution td.stats.{self.name}>"


class ContinuousFamily(Family[P, Continuous]):
    def pdf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The density at x."""
        return self(*args, **kwargs).pdf(x)

    def logpdf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `pdf`."""
        return self(*args, **kwargs).logpdf(x)

    def ppf(self, q: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The inverse of `cdf`."""
        return self(*args, **kwargs).ppf(q)

    def cdf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The probability of x or less."""
        return self(*args, **kwargs).cdf(x)

    def logcdf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `cdf`."""
        return self(*args, **kwargs).logcdf(x)

    def sf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """1 - cdf, accurate where it is small."""
        return self(*args, **kwargs).sf(x)

    def logsf(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `sf`."""
        return self(*args, **kwargs).logsf(x)


class DiscreteFamily(Family[P, Discrete]):
    def pmf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The probability of k."""
        return self(*args, **kwargs).pmf(k)

    def logpmf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `pmf`."""
        return self(*args, **kwargs).logpmf(k)

    def cdf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The probability of k or less."""
        return self(*args, **kwargs).cdf(k)

    def logcdf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `cdf`."""
        return self(*args, **kwargs).logcdf(k)

    def sf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """1 - cdf, accurate where it is small."""
        return self(*args, **kwargs).sf(k)

    def logsf(self, k: Any, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        """The logarithm of `sf`."""
        return self(*args, **kwargs).logsf(k)
