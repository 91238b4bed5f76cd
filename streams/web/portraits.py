"""Coins as the live page shows them. The sums and the words are done here, not in the browser."""

from typing import Annotated

import msgspec
import numpy as np

from streams.core import words
from streams.core.batch import Batch
from streams.core.events import COUNTS, SEQUENCE, Event, Flips
from streams.core.figures import Summaries
from streams.core.ledger import Ledger
from streams.core.posterior import curve
from streams.core.priors import Prior, parse_prior
from streams.core.standards import Standard, Standards
from streams.core.summary import Summary

MAX_TRIAL_FLIPS = 100_000
"""The page sends all of a trial's flips each time, so that the server keeps none."""

_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


class Row(msgspec.Struct):
    summary: Summary
    band: tuple[float, float] | None
    is_silent: bool
    verdict: str
    mean: str
    safe_interval: str
    last_flip: str


class Shape(msgspec.Struct):
    """Each is a list of biases, and a list of values at them."""

    density: tuple[list[float], list[float]]
    masses: tuple[list[float], list[float]]


class Portrait(msgspec.Struct):
    row: Row
    prior: Shape
    posterior: Shape
    overall: dict[str, str]
    """Figures of all its flips, by their captions."""
    stretch: dict[str, str]


class Trial(msgspec.Struct, forbid_unknown_fields=True):
    prior: str
    flips: Annotated[str, msgspec.Meta(pattern=r"^[HT]*(?![\s\S])", max_length=MAX_TRIAL_FLIPS)]


def rows(summaries: Summaries, now_ms: int) -> list[Row]:
    silences = summaries.are_silent(now_ms).tolist()
    return [_row(*pair, now_ms) for pair in zip(summaries.each(), silences, strict=True)]


def _row(summary: Summary, is_silent: bool, now_ms: int) -> Row:
    standard = Standard(target=summary.target, tolerance=summary.tolerance or 0)
    return Row(
        summary,
        band=None if summary.target is None else standard.band,
        is_silent=is_silent,
        verdict=words.verdict_in_words(summary),
        mean=words.probability(summary.mean),
        safe_interval=words.interval(summary.safe_low, summary.safe_high),
        last_flip=_ago(now_ms - summary.last_flip_at) if summary.last_flip_at else "never",
    )


def _ago(milliseconds: int) -> str:
    for seconds, unit in _UNITS:
        if (count := milliseconds // (1000 * seconds)) > 1:
            return f"{words.counted(count, unit)} ago"
    return "just now"


def portrait(row: Row) -> Portrait:
    coin, level = row.summary, words.percent(row.summary.level)
    overall = {
        "Flips": f"{coin.flips:,}",
        "Heads and tails": f"{coin.heads:,} and {coin.tails:,}",
        "Mean": row.mean,
        f"{level} credible interval": words.interval(coin.credible_low, coin.credible_high),
        "Chance of fair": words.probability(coin.p_fair),
        "Prior": coin.prior,
    }
    stretch = {
        "Flips": f"{coin.recent_flips:,}",
        "Share of heads": words.probability(coin.recent_mean),
        f"{level} safe interval": row.safe_interval,
        "Repeat rate": words.probability(coin.repeat_rate),
        "Changes before it": f"{coin.changes:,}",
    }
    prior = parse_prior(coin.prior)
    return Portrait(row, _shape(prior), _shape(prior, coin.heads, coin.tails), overall, stretch)


def _shape(prior: Prior, heads: int = 0, tails: int = 0) -> Shape:
    biases, density, point_biases, masses = (part.tolist() for part in curve(prior, heads, tails))
    return Shape((biases, density), (point_biases, masses))


def try_out(flips: str, standard: Standard, now_ms: int) -> Portrait:
    """Count the flips in a ledger of their own, which is then thrown away."""
    bits = np.packbits(np.frombuffer(flips.encode(), np.uint8) == ord("H")).tobytes()
    event = Event(b"trial", Flips(SEQUENCE if flips else COUNTS, len(flips), bits=bits))
    ledger = Ledger(Standards(standard), max_coins=1)
    ledger.apply(Batch.of([event]), now_ms)
    return portrait(*rows(ledger.checkpoint(now_ms).summaries, now_ms))
