"""A posterior from counts, for one coin or for arrays of them."""

from functools import cached_property
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streams.core.errors import SettingError
from streams.core.mixture import densities, mixture_of
from streams.core.native import Floats
from streams.core.posterior import Curve, Description, curve, describe
from streams.core.priors import Prior, parse_prior
from streams.questions import inputs
from streams.settings import parse_value

Value = TypeVar("Value", float, Floats)


class Posterior(Generic[Value]):
    """Each figure is a float for one coin, and for many an array of their shape."""

    def __init__(self, heads: ArrayLike, tails: ArrayLike, prior: str | Prior) -> None:
        self.prior: Prior = parse_value(parse_prior, prior, "prior")
        counts = inputs.heads_and_tails(heads, tails)
        self._shape = counts[0].shape
        self._heads, self._tails = map(np.ravel, counts)
        if self.prior.points and (is_out := np.isnan(self._default.mean)).any():
            first = is_out.argmax()
            raise inputs.ruled_out(
                self.prior.name, int(self._heads[first]), int(self._tails[first])
            )

    def __repr__(self) -> str:
        heads, tails = (self._shaped(c.astype(np.int64)) for c in (self._heads, self._tails))
        return f"posterior({heads}, {tails}, prior={self.prior.name!r})"

    @property
    def mean(self) -> Value:
        return self._shaped(self._default.mean)

    @property
    def sd(self) -> Value:
        return self._shaped(self._default.sd)

    @property
    def map(self) -> Value | None:
        """The most probable bias. Where no single one is, None, or masked in an array."""
        modes = self._default.map
        if self._shape:
            return self._shaped(np.ma.masked_array(np.nan_to_num(modes), np.isnan(modes)))
        return None if np.isnan(modes[0]) else self._shaped(modes)

    def interval(self, level: float = 0.95) -> tuple[Value, Value]:
        """The equal-tailed credible interval."""
        found = self._describe(level=inputs.real(level, "the level", ends=False))
        return self._shaped(found.credible_low), self._shaped(found.credible_high)

    def quantile(self, share: float) -> Value:
        """The bias with this share of the posterior below it."""
        share = inputs.real(share, "the share", 1e-12, 1 - 1e-12)
        found = self._describe(level=abs(1 - 2 * share))
        return self._shaped(found.credible_low if share <= 0.5 else found.credible_high)

    def probability(self, low: float, high: float) -> Value:
        """That the bias is from `low` to `high`, ends included."""
        low = inputs.real(low, "the band's low end")
        band = low, inputs.real(high, "the band's high end", low=low)
        return self._shaped(self._describe(band=band).p_fair)

    def density(self, bias: float) -> Value:
        """Of the Betas alone; `probability(bias, bias)` gives a point's mass."""
        at, out = np.array([inputs.real(bias, "the bias", ends=False)]), np.empty(len(self._heads))
        for i, counts in enumerate(zip(self._heads, self._tails, strict=True)):
            densities(mixture_of(self.prior).after(*counts)[0].betas, at, out[i : i + 1])
        return self._shaped(out)

    def curve(self) -> Curve:
        """One coin's density and point masses, ready to draw."""
        if self._shape:
            raise SettingError("a curve is of one coin; give its two counts, and not arrays")
        return curve(self.prior, self._heads[0], self._tails[0])

    @cached_property
    def _default(self) -> Description:
        return self._describe()

    def _describe(self, level: float = 0.95, band: tuple[float, float] = (0, 1)) -> Description:
        return describe(self.prior, self._heads, self._tails, level, band)

    def _shaped(self, values: NDArray[Any]) -> Value:
        shaped: Any = values.reshape(self._shape) if self._shape else values.item()
        return shaped  # type: ignore[no-any-return]


@overload
def posterior(heads: int, tails: int, prior: str | Prior = ...) -> Posterior[float]: ...
@overload
def posterior(
    heads: ArrayLike, tails: ArrayLike, prior: str | Prior = ...
) -> Posterior[Floats]: ...
def posterior(heads: ArrayLike, tails: ArrayLike, prior: str | Prior = "uniform") -> Posterior[Any]:
    """What to believe about a bias after these counts.

    >>> posterior(7, 3).map, posterior([0, 8], [0, 0]).mean.tolist()
    (0.7, [0.5, 0.9])
    """
    return Posterior(heads, tails, prior)
