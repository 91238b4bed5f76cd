"""Is this coin fair?"""

import math
from collections.abc import Iterator
from typing import Unpack

import msgspec
import numpy as np

from streams.core import words
from streams.core.mixture import BIAS, Mixture, mixture_of
from streams.core.posterior import describe
from streams.core.priors import Prior
from streams.core.summary import Summary
from streams.core.words import interval, percent, probability, setting
from streams.questions import wording
from streams.questions.inputs import Coin, Statistical, standard_of, summary_of

_MAX_LOG = 700.0  # Of a number that a double can hold.


class Check(Summary, gc=False):
    """A summary, with more figures. Each is None without a target."""

    p_fair_before: float | None
    """The prior's mass in the band."""
    p_above_target: float | None
    bayes_factor: float | None
    """For exactly the target, against the rest of the prior. None if a double cannot hold it."""
    log10_bayes_factor: float | None
    verdict_in_words: str

    def lines(self) -> list[str]:
        return [
            wording.heading(self),
            f"Verdict: {self.verdict_in_words}",
            "",
            *wording.columns(list(self._figures())),
            "",
            *self._explanation(),
            *wording.cautions(self),
        ]

    def _figures(self) -> Iterator[tuple[str, str]]:
        level = percent(self.level)
        if self.mean is not None:
            yield "mean", f"{probability(self.mean)} (sd {probability(self.sd)})"
            yield (
                "most probable bias",
                "no single one" if self.map is None else probability(self.map),
            )
            yield f"{level} credible interval", interval(self.credible_low, self.credible_high)
        yield f"{level} safe interval", interval(self.safe_low, self.safe_high)
        if self.target is not None and self.mean is not None:
            before, after = probability(self.p_fair_before), probability(self.p_fair)
            yield "chance of fair", f"{before} before the flips, {after} after"
            yield f"P(bias > {setting(self.target)})", probability(self.p_above_target)
            yield f"Bayes factor for exactly {setting(self.target)}", self._factor()

    def _factor(self) -> str:
        if (log10 := self.log10_bayes_factor) is None:
            return "0: the flips rule it out" if self.bayes_factor == 0 else "no rival is left"
        side = "for" if log10 >= 0 else "against"
        return f"{wording.odds(log10)} ({wording.odds(abs(log10))} to 1 {side})"

    def _explanation(self) -> Iterator[str]:
        yield self._reason()
        if self.mean is None:
            yield "No bias in the prior can give these flips, so there is no posterior."
        else:
            yield (
                "The two intervals differ because the credible one says what to believe now, "
                "given the prior, and will miss at some point if you keep looking. The safe one "
                f"ignores the prior, and for {percent(self.level)} of coins it holds the true "
                "bias at every look. So the verdict rests on the safe one."
            )

    def _reason(self) -> str:
        if self.verdict == "dependent":
            return "Earlier flips foretell later ones, so no single bias describes this coin."
        if self.target is None:
            return "With no target there is no band, and so no verdict on bias."
        band = f"the fair band, {' to '.join(map(setting, standard_of(self).band))}"
        if self.verdict == "undecided":
            return f"The safe interval has biases both in and out of {band}: more flips are needed."
        if self.verdict == "biased":
            return f"The whole safe interval lies outside {band}, so the coin is biased."
        if words.is_fair_but_off_target(self):
            return (
                f"The whole safe interval lies inside {band}, and leaves out the target: the "
                f"coin is fair within the band, but not exactly {setting(self.target)}."
            )
        return f"The whole safe interval lies inside {band}, so the coin is fair within it."


def check(coin: Coin, **settings: Unpack[Statistical]) -> Check:
    """Is this coin fair?

    >>> answer = check("7/10")
    >>> answer.verdict, round(answer.p_above_target, 8), round(answer.bayes_factor, 7)
    ('undecided', 0.88671875, 1.2890625)
    """
    summary = summary_of(coin, settings)
    standard, heads, tails = standard_of(summary), summary.heads, summary.tails
    before = above = factor = log10_factor = None
    if (target := summary.target) is not None:
        before = _mass(standard.prior, 0, 0, standard.band)
    if target is not None and summary.mean is not None:
        beyond = math.nextafter(target, 1), 1.0
        above = _mass(standard.prior, heads, tails, beyond) if target < 1 else 0.0
        log_factor = _log_bayes_factor(standard.prior, heads, tails, target)
        factor = math.exp(log_factor) if log_factor < _MAX_LOG else None
        log10_factor = wording.log10_or_none(log_factor)
    shared = msgspec.structs.astuple(summary)[: len(Summary.__struct_fields__)]
    extras = before, above, factor, log10_factor, words.verdict_in_words(summary)
    return Check(*shared, *extras)  # type: ignore[call-arg]


def _mass(prior: Prior, heads: int, tails: int, band: tuple[float, float]) -> float:
    counts = np.array([[heads], [tails]], float)
    return float(describe(prior, counts[0], counts[1], 0.5, band).p_fair[0])


def _log_bayes_factor(prior: Prior, heads: int, tails: int, target: float) -> float:
    """The rival is the prior without its mass at the target. NaN if that leaves nothing."""
    betas, points = mixture_of(prior)
    rival = Mixture(betas, points[points[:, BIAS] != target])
    exactly = Mixture.of(points=[1, target])
    log_rival = rival.after(heads, tails)[1] - rival.after(0, 0)[1]
    return exactly.after(heads, tails)[1] - log_rival
