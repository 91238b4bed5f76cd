"""How many more flips does a wanted precision take?"""

import math
from bisect import bisect_left
from collections.abc import Callable
from statistics import NormalDist
from typing import Unpack

import msgspec
import numpy as np

from streams.core.events import MAX_FLIPS
from streams.core.evidence import safe_interval_under
from streams.core.posterior import describe
from streams.core.standards import DEFAULT_TARGET, Standard
from streams.core.summary import Summary
from streams.core.words import percent, probability, setting
from streams.questions import wording
from streams.questions.inputs import Coin, Statistical, real, standard_of, summary_of

_FINEST = 1e-9


class Plan(msgspec.Struct):
    """Further flips, if they land heads at the rate `bias`. None if no number would do."""

    coin: str
    half_width: float
    level: float
    bias: float
    safe_flips: int | None
    credible_flips: int | None
    classical_flips: int
    """The textbook size of a fixed sample, (z / 2E)², for any bias and from no flips."""
    summary: Summary

    def lines(self) -> list[str]:
        rows = [
            ("safe interval", _more(self.safe_flips), "you may look as often as you like"),
            ("credible interval", _more(self.credible_flips), "given the prior"),
            ("classical sample", f"{self.classical_flips:,} in all", "for one look, at any bias"),
        ]
        return [
            *([wording.heading(self.summary)] if self.summary.flips else []),
            f"Flips for ±{setting(self.half_width)} at {percent(self.level)}, "
            f"if the bias is {probability(self.bias)}:",
            *wording.columns(rows),
            *wording.cautions(self.summary),
        ]


def _more(flips: int | None) -> str:
    return "out of reach" if flips is None else f"{flips:,} more"


def plan(
    coin: Coin = (0, 0),
    half_width: float | None = None,
    *,
    bias: float | None = None,
    **settings: Unpack[Statistical],
) -> Plan:
    """Flips still needed for a half-width, which defaults to the tolerance.

    The bias defaults to the head rate of the current stretch, with two flips added at the target.

    >>> answer = plan(half_width=0.05)
    >>> answer.safe_flips, answer.classical_flips
    (954, 385)
    """
    summary = summary_of(coin, settings)
    standard = standard_of(summary)
    half_width = standard.tolerance if half_width is None else half_width
    half_width = real(half_width, "the half-width", _FINEST, 0.5)
    if bias is None:
        target = DEFAULT_TARGET if standard.target is None else standard.target
        bias = (summary.recent_heads + 2 * target) / (summary.recent_flips + 2)
    rate = real(bias, "the bias")

    def flips_for(width: Callable[..., float], heads: int, flips: int) -> int | None:
        def is_enough(more: int) -> bool:
            counts = heads + more * rate, flips - heads + more * (1 - rate)
            return width(*counts, standard) <= 2 * half_width

        return _fewest(is_enough, MAX_FLIPS - summary.flips)

    safe = flips_for(_safe_width, summary.recent_heads, summary.recent_flips)
    credible = flips_for(_credible_width, summary.heads, summary.flips)
    classical = math.ceil((NormalDist().inv_cdf((1 - summary.level) / 2) / (2 * half_width)) ** 2)
    return Plan(summary.coin, half_width, summary.level, rate, safe, credible, classical, summary)


def _fewest(is_enough: Callable[[int], bool], most: int) -> int | None:
    """Doubling comes first, as a mixture's interval may narrow and then widen again."""
    low = high = 0
    while not is_enough(high):
        if high == most:
            return None
        low, high = high + 1, min(2 * high + 1, most)
    return low + bisect_left(range(low, high), True, key=is_enough)


def _safe_width(heads: float, tails: float, standard: Standard) -> float:
    # An expected count far below one is none: no flips give it, and the solver underflows on it.
    low, high = safe_interval_under(standard, heads * (heads >= 0.5), tails * (tails >= 0.5))
    return high - low


def _credible_width(heads: float, tails: float, standard: Standard) -> float:
    found = describe(standard.prior, np.array([heads]), np.array([tails]), standard.level, (0, 1))
    return float(found.credible_high[0] - found.credible_low[0])
