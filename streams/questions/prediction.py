"""How many heads will the next flips give?

At least k of n flips are heads exactly when the k-th lowest of n uniform numbers lies below
the bias, and that number is Beta(k, n - k + 1). So each tail is a comparison of two biases,
whose cost does not grow with n.
"""

import math
from bisect import bisect_left
from typing import Unpack

import msgspec

from streams.core.difference import chance_above
from streams.core.mixture import Mixture
from streams.core.summary import Summary
from streams.core.words import counted, percent
from streams.questions import wording
from streams.questions.inputs import Coin, Statistical, posterior_of, summary_of, whole

DEFAULT_FLIPS = 100
_ROUNDING = 1e-9  # Relative. A tail that is exactly the allowed one must not count as over it.


class Prediction(msgspec.Struct):
    """Of the number of heads in `flips` future flips."""

    coin: str
    flips: int
    mean: float
    sd: float
    level: float
    low: int
    high: int
    """With `low`, an interval that holds at least `level`, ends included."""
    at_least: int
    p_at_least: float
    at_most: int
    p_at_most: float
    summary: Summary

    def lines(self) -> list[str]:
        rows = [
            ("mean", f"{self.mean:,.2f} (sd {self.sd:,.2f})"),
            (f"{percent(self.level)} interval", f"{self.low:,} to {self.high:,}"),
            (f"P(at least {self.at_least:,})", wording.chance(self.p_at_least)),
            (f"P(at most {self.at_most:,})", wording.chance(self.p_at_most)),
        ]
        return [
            wording.heading(self.summary),
            f"Heads in the next {counted(self.flips, 'flip')}:",
            *wording.columns(rows),
            *wording.cautions(self.summary),
        ]


def predict(
    coin: Coin,
    flips: int = DEFAULT_FLIPS,
    *,
    at_least: int | None = None,
    at_most: int | None = None,
    **settings: Unpack[Statistical],
) -> Prediction:
    """Heads in future flips, from the whole posterior. The tails default to more and to
    fewer than half of the flips.

    >>> answer = predict("7/10", 10_000)
    >>> round(answer.mean), round(answer.sd)
    (6667, 1308)
    """
    flips = whole(flips, "the number of future flips", low=1)
    at_least = flips // 2 + 1 if at_least is None else whole(at_least, "at-least", high=flips)
    at_most = (flips - 1) // 2 if at_most is None else whole(at_most, "at-most", high=flips)
    summary = summary_of(coin, settings)
    posterior, tail = posterior_of(summary), (1 - summary.level) / 2 * (1 + _ROUNDING)
    assert summary.mean is not None
    assert summary.sd is not None
    low = bisect_left(range(flips), True, key=lambda k: p_at_most(posterior, flips, k) > tail)
    high = bisect_left(
        range(flips), True, key=lambda k: p_at_least(posterior, flips, k + 1) <= tail
    )
    variance = flips * _flip_variance(posterior) + (flips * summary.sd) ** 2
    return Prediction(
        summary.coin, flips, flips * summary.mean, math.sqrt(variance), summary.level, low, high,
        at_least, p_at_least(posterior, flips, at_least),
        at_most, p_at_most(posterior, flips, at_most), summary,
    )  # fmt: skip


def p_at_least(posterior: Mixture, flips: int, heads: int) -> float:
    return chance_above(posterior, Mixture.of([1, heads, flips - heads + 1])) if heads else 1.0


def p_at_most(posterior: Mixture, flips: int, heads: int) -> float:
    if heads == flips:
        return 1.0
    return chance_above(Mixture.of([1, heads + 1, flips - heads]), posterior)


def _flip_variance(posterior: Mixture) -> float:
    """The mean of p (1 - p): what would remain of one flip's variance if the bias were known."""
    (weights, a, b), (masses, biases) = posterior.betas.T, posterior.points.T
    return float(weights @ (a * b / (a + b) / (a + b + 1)) + masses @ (biases * (1 - biases)))
