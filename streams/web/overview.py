"""The fleet as the live page shows it, at a cost that does not grow with its audience."""

import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from streams.census import SILENT, take_census
from streams.core import query, words
from streams.core.summary import VERDICTS
from streams.core.view import View
from streams.web.portraits import Row, rows

_SHARE = 0.01
"""Keeping every open page fresh gets this much of the time, so counting keeps the rest."""
_WATCHED_SECONDS = 5
_MAX_KEPT = 64
_RATE_SECONDS, _STALE_RATE_SECONDS = 5, 60


class Listing(NamedTuple):
    wanted: query.Filter
    sort: str
    limit: int


class Overview(msgspec.Struct):
    headline: str
    coins: int
    needy: int
    """Coins that are biased, dependent or silent."""
    counts: dict[str, int]
    """By verdict, and of silent coins."""
    flips_per_second: float | None
    matching: int
    rows: list[Row]


@dataclass
class _Kept:
    overview: Overview
    made_at: float
    cost_seconds: float
    asked_at: float


class Overviews:
    """A new listing is made at once. One that is asked for again waits for its share of time."""

    def __init__(self) -> None:
        self._kept: dict[Listing, _Kept] = {}
        self._totals: deque[tuple[float, float]] = deque()

    def get(self, view: View, listing: Listing, now_ms: int) -> Overview:
        now = time.monotonic()
        latest = list(self._kept.items())[-_MAX_KEPT:]
        self._kept = {key: kept for key, kept in latest if now - kept.asked_at < _WATCHED_SECONDS}
        wait = sum(kept.cost_seconds for kept in self._kept.values()) / _SHARE
        kept = self._kept.get(listing)
        if kept is None or now - kept.made_at > wait:
            began = time.thread_time()
            overview = self._make(view, listing, now_ms)
            kept = self._kept[listing] = _Kept(overview, now, time.thread_time() - began, now)
        kept.asked_at = now
        return kept.overview

    def _make(self, view: View, listing: Listing, now_ms: int) -> Overview:
        summaries = view.by_number()
        census, passing = take_census(summaries, now_ms), listing.wanted.passes(summaries, now_ms)
        numbers, _ = query.page(summaries, passing, listing.sort, None, listing.limit, now_ms)
        counts: dict[str, int] = dict(zip(VERDICTS, census.by_verdict.tolist(), strict=True))
        coins, needy = sum(counts.values()), int(np.count_nonzero(census.urgency <= SILENT))
        return Overview(
            _headline(coins, needy),
            coins,
            needy,
            counts | {"silent": census.silent},
            self._rate(census.flips),
            int(np.count_nonzero(passing)),
            rows(summaries.take(numbers), now_ms),
        )

    def _rate(self, flips: float) -> float | None:
        """From the growth of the fleet's total, so it covers every worker's flips."""
        now, totals = time.monotonic(), self._totals
        if totals and (flips < totals[-1][1] or now - totals[-1][0] > _STALE_RATE_SECONDS):
            totals.clear()  # A coin was reset or retired, or nobody was looking.
        totals.append((now, flips))
        while len(totals) > 1 and now - totals[1][0] > _RATE_SECONDS:
            totals.popleft()
        then, earlier = totals[0]
        return (flips - earlier) / (now - then) if now - then >= 1 else None


def _headline(coins: int, needy: int) -> str:
    if not coins:
        return "No flips yet"
    if not needy:
        return "No coin needs attention"
    return f"{words.counted(needy, 'coin')} {'needs' if needy == 1 else 'need'} attention"
