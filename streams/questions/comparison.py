"""Which of two coins has the higher bias?"""

import math
from typing import Literal, Unpack

import msgspec

from streams.core.difference import chance_above
from streams.core.errors import SettingError
from streams.core.evidence import safe_interval, tuned_for
from streams.core.mixture import Mixture
from streams.core.summary import Summary
from streams.core.words import percent
from streams.questions import wording
from streams.questions.inputs import Coin, Statistical, posterior_of, standard_of, summary_of

_DIGITS = 9  # Of the ends of the credible interval, counted from the difference's sd.


class Comparison(msgspec.Struct):
    """The difference is A's bias less B's."""

    p_a_greater: float
    p_b_greater: float
    """The two sum to less than 1 where the priors allow the biases to be equal."""
    difference: float
    """The posterior mean."""
    level: float
    credible_low: float
    credible_high: float
    safe_low: float
    safe_high: float
    winner: str | None
    """The coin with the higher bias, once that is safe to say."""
    a: Summary
    b: Summary

    def lines(self) -> list[str]:
        level = percent(self.level)
        rows = [
            ("P(A > B)", wording.chance(self.p_a_greater)),
            ("P(B > A)", wording.chance(self.p_b_greater)),
            ("mean of A - B", f"{self.difference:+.4g}"),
            (f"{level} credible interval", _span(self.credible_low, self.credible_high)),
            (f"{level} safe interval", _span(self.safe_low, self.safe_high)),
        ]
        return [
            f"A is {wording.heading(self.a)}",
            f"B is {wording.heading(self.b)}",
            *wording.columns(rows),
            self._verdict(),
            *wording.cautions(self.a),
            *wording.cautions(self.b),
        ]

    def _verdict(self) -> str:
        if self.winner is not None:
            return f"Winner: {self.winner} has the higher bias. The safe interval leaves out 0."
        if "dependent" in (self.a.verdict, self.b.verdict):
            return "No winner: the safe interval does not hold for a dependent coin."
        return "No winner yet: the safe interval of the difference includes 0."


def _span(low: float, high: float) -> str:
    decimals = max(4, 1 - math.floor(math.log10(high - low))) if high > low else 4
    return f"{low:+.{decimals}f} to {high:+.{decimals}f}"


def compare(a: Coin, b: Coin, **settings: Unpack[Statistical]) -> Comparison:
    """P(A > B), intervals for the difference, and a winner only when it is safe to name one.

    >>> answer = compare("7/10", "5/10")
    >>> round(answer.p_a_greater, 4), answer.winner
    (0.8065, None)
    """
    if isinstance(a, Summary) and a.version and a == b:  # Equal counts may be two coins'.
        raise SettingError(f"both coins are {a.coin!r}; give two different coins")
    a, b = summary_of(a, settings), summary_of(b, settings)
    first, second, level = posterior_of(a), posterior_of(b), max(a.level, b.level)
    mean, sd = (a.mean or 0) - (b.mean or 0), math.hypot(a.sd or 0, b.sd or 0)
    tail = (1 - level) / 2
    credible = (
        0 - _upper_end(second, first, -mean, sd, tail),
        _upper_end(first, second, mean, sd, tail),
    )
    safe = safe_difference(a, b, level)
    winner = {"a": a.coin, "b": b.coin, None: None}[safe_winner(a, b, level)]
    chances = chance_above(first, second), chance_above(second, first)
    return Comparison(*chances, mean, level, *credible, *safe, winner, a, b)


def safe_difference(a: Summary, b: Summary, level: float) -> tuple[float, float]:
    """From a safe interval for each coin, at half the risk."""
    (a_low, a_high), (b_low, b_high) = (_safe(coin, (1 - level) / 2) for coin in (a, b))
    return a_low - b_high, a_high - b_low


def safe_winner(a: Summary, b: Summary, level: float) -> Literal["a", "b"] | None:
    if "dependent" in (a.verdict, b.verdict):
        return None
    low, high = safe_difference(a, b, level)
    return "a" if low > 0 else "b" if high < 0 else None


def _safe(coin: Summary, risk: float) -> tuple[float, float]:
    counts = coin.recent_heads, coin.recent_flips - coin.recent_heads
    return safe_interval(*counts, *tuned_for(standard_of(coin)), risk)


def _upper_end(first: Mixture, second: Mixture, mean: float, sd: float, tail: float) -> float:
    """The margin that the difference exceeds with the chance `tail`, by bisection.

    By Cantelli's inequality it lies within sd / √tail of the mean.
    """
    if sd == 0:
        return mean
    decimals = min(_DIGITS - math.floor(math.log10(sd)), 30)
    reach = sd / math.sqrt(tail)
    low, high = max(mean - reach, -1.0), min(mean + reach, 1.0)
    while high - low > 0.1 ** (decimals + 1) and low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if chance_above(first, second, middle) > tail else (low, middle)
    return round(high, decimals) + 0.0
