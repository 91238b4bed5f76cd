"""A whole fleet in a few numbers, for a scrape or the live page."""

from typing import NamedTuple

import numpy as np

from streams.core import query
from streams.core.figures import Summaries
from streams.core.native import Bytes, Ints
from streams.core.summary import VERDICTS

MEAN_STEPS = 20
"""Means are counted at the nearest multiple of one over this, so 0.5 is on no border."""
SILENT, HEALTHY, ABSENT = 1, 3, 255
"""Urgencies. `query.urgency` gives HEALTHY or more to a coin that needs nobody."""

_BLOCK = 8192
"""Coins whose figures stay in the CPU's cache while one column after another is read."""


class Census(NamedTuple):
    by_verdict: Ints
    by_mean: Ints
    silent: int
    flips: float
    urgency: Bytes
    """By coin number."""


def take_census(summaries: Summaries, now_ms: int) -> Census:
    by_verdict, by_mean = np.zeros(len(VERDICTS), np.int64), np.zeros(MEAN_STEPS + 1, np.int64)
    silent, flips, urgency = 0, 0.0, np.empty(len(summaries.figures), np.uint8)
    for start in range(0, len(urgency), _BLOCK):
        own = slice(start, start + _BLOCK)
        block = summaries.take(own)
        figures, present = block.figures, block.are_present()
        by_verdict += np.bincount(figures["verdict"][present], minlength=len(by_verdict))
        steps = figures["mean"] * MEAN_STEPS + 0.5
        steps = steps[present & ~np.isnan(steps)]
        by_mean += np.bincount(steps.astype(np.int64), minlength=len(by_mean))
        silent += int(np.count_nonzero(block.are_silent(now_ms)))
        flips += figures["flips"].sum(dtype=np.float64)
        urgency[own] = np.where(present, query.urgency(block, now_ms), ABSENT)
    return Census(by_verdict, by_mean, silent, float(flips), urgency)
