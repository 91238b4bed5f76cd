"""Are these forecasts calibrated? Each is a coin that is flipped once.

The evidence averages the likelihood ratios of eight rival forecasters. Each ratio is a
martingale when the forecasts are right, so Ville's inequality allows any number of looks.
"""

import math
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streams.core.errors import SettingError
from streams.core.native import Floats
from streams.core.words import counted, probability
from streams.questions import inputs, wording

_BINS = 10
_RIVALS = (
    *((shift, 1.0, "too low") for shift in (0.2, 0.6)),
    *((shift, 1.0, "too high") for shift in (-0.2, -0.6)),
    *((0.0, scale, "overconfident") for scale in (0.5, 0.8)),
    *((0.0, scale, "underconfident") for scale in (1.25, 2.0)),
)
"""A shift and a scale of the log-odds, and what the forecasts are if that rival does best."""


class Bin(msgspec.Struct):
    """The forecasts from `low` up to `high`, which only the last bin includes."""

    low: float
    high: float
    flips: int
    heads: int
    mean_forecast: float
    head_rate: float
    sd: float
    """Of the head rate, if the forecasts are right."""


class Calibration(msgspec.Struct):
    flips: int
    heads: int
    expected_heads: float
    variance: float
    z: float | None
    brier: float
    level: float
    verdict: Literal["undecided", "miscalibrated"]
    fault: str | None
    """Too low, too high, overconfident or underconfident."""
    log10_evidence: float | None
    """Against calibration; None if something forecast as impossible happened."""
    reliability: list[Bin]

    def lines(self) -> list[str]:
        rows = [
            (f"{b.low:.1f} to {b.high:.1f}", f"{b.flips:,}", *map(probability, _rates(b)))
            for b in self.reliability
        ]
        z = "" if self.z is None else f", z = {self.z:+.3f}"
        return [
            f"{counted(self.flips, 'forecast')}: {counted(self.heads, 'head')} against "
            f"{self.expected_heads:,.1f} expected (sd {math.sqrt(self.variance):,.1f}{z})",
            f"Verdict: {self.verdict_in_words()}",
            f"Brier score: {self.brier:.4f}",
            *wording.columns([("forecasts", "flips", "mean forecast", "head rate"), *rows]),
            f"The evidence against calibration is {wording.odds(self.log10_evidence)}; "
            f"it takes {1 / (1 - self.level):.4g} to reject it.",
        ]

    def verdict_in_words(self) -> str:
        if self.fault is None:
            return "undecided: not shown to be miscalibrated"
        return f"miscalibrated: the forecasts are {self.fault}"


def _rates(row: Bin) -> tuple[float, float]:
    return row.mean_forecast, row.head_rate


def forecasts(
    chances: ArrayLike, heads: ArrayLike, flips: ArrayLike = 1, *, level: float = 0.95
) -> Calibration:
    """Judge chances of heads by their outcomes, 1 or 0, or by their heads in so many flips.

    >>> round(forecasts(0.65, 6348, 10_000).z, 3)
    -3.187
    """
    level = inputs.real(level, "the level", ends=False)
    p, h, n = _checked(chances, heads, flips)
    total, expected, variance = n.sum(), (n * p).sum(), (n * p * (1 - p)).sum()
    log_evidence, fault = _log_evidence(p, h, n - h)
    is_shown = log_evidence >= -math.log(1 - level)
    return Calibration(
        flips=int(total),
        heads=int(h.sum()),
        expected_heads=float(expected),
        variance=float(variance),
        z=float(h.sum() - expected) / math.sqrt(variance) if variance else None,
        brier=float((h * (1 - p) ** 2 + (n - h) * p**2).sum() / total),
        level=level,
        verdict="miscalibrated" if is_shown else "undecided",
        fault=fault if is_shown else None,
        log10_evidence=wording.log10_or_none(log_evidence),
        reliability=_reliability(p, h, n),
    )


def _checked(chances: ArrayLike, heads: ArrayLike, flips: ArrayLike) -> list[Floats]:
    p, h, n = inputs.aligned(
        chances=inputs.numbers(chances, "a forecast", 1),
        heads=inputs.counts(heads, "a forecast's count of heads"),
        flips=inputs.counts(flips, "a forecast's count of flips"),
    )
    if (h > n).any():
        first = (h > n).argmax()
        inputs.whole(int(h.flat[first]), "a forecast's count of heads", high=int(n.flat[first]))
    if not n.any():
        raise SettingError("there are no forecasts with an outcome; give at least one")
    return [p.ravel(), h.ravel(), n.ravel()]


def _log_evidence(p: Floats, heads: Floats, tails: Floats) -> tuple[float, str]:
    """With the fault that the best rival points to."""
    if heads[p == 0].any() or tails[p == 1].any():
        return math.inf, "overconfident"
    unsure = (p > 0) & (p < 1)
    log_odds, heads, tails = np.log(p[unsure] / (1 - p[unsure])), heads[unsure], tails[unsure]

    def log_likelihood(shift: float, scale: float) -> float:
        moved = shift + scale * log_odds
        shared = np.log1p(np.exp(-abs(moved)))
        losses = heads * (shared + np.maximum(-moved, 0)) + tails * (shared + np.maximum(moved, 0))
        return -float(losses.sum())

    ratios = np.array([log_likelihood(*rival[:2]) for rival in _RIVALS]) - log_likelihood(0, 1)
    return float(np.logaddexp.reduce(ratios)) - math.log(len(_RIVALS)), _RIVALS[ratios.argmax()][2]


def _reliability(p: Floats, heads: Floats, flips: Floats) -> list[Bin]:
    which = np.searchsorted(np.arange(1, _BINS) / _BINS, p, side="right")
    columns = flips, heads, flips * p, flips * p * (1 - p)
    sums = np.transpose([np.bincount(which, column, _BINS) for column in columns]).tolist()
    return [
        Bin(i / _BINS, (i + 1) / _BINS, int(n), int(h), expected / n, h / n, math.sqrt(spread) / n)
        for i, (n, h, expected, spread) in enumerate(sums)
        if n
    ]
