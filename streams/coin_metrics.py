"""The gauges about coins: totals for all of a worker's, and series for the most pressing."""

import math
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streams.census import HEALTHY, MEAN_STEPS, take_census
from streams.clock import now_ms
from streams.core.figures import Summaries
from streams.core.native import Bytes, Ints
from streams.core.summary import VERDICTS
from streams.core.view import View

_COIN_GAUGES = {
    "mean": "The posterior mean of the coin's bias, over all its flips.",
    "credible_low": "The lower end of the credible interval.",
    "credible_high": "The upper end of the credible interval.",
    "safe_low": "The lower end of the safe interval, for the current stretch.",
    "safe_high": "The upper end of the safe interval, for the current stretch.",
    "fair_low": "The lowest bias that counts as fair.",
    "fair_high": "The highest bias that counts as fair.",
    "p_fair": "The posterior chance that the bias is in the fair band.",
    "verdict": ", ".join(f"{number} {verdict}" for number, verdict in enumerate(VERDICTS)) + ".",
    "flips": "Flips counted for the coin.",
    "changes": "Times that the coin's bias was seen to change.",
    "last_flip_timestamp_seconds": "When the coin's latest flip arrived.",
    "silent": "1 for a silent coin; other coins have no such series.",
}


class CoinMetrics(Collector):
    def __init__(self, views: Callable[[], dict[int, View]], cap: int) -> None:
        self._views, self._cap = views, cap
        self._shown: dict[int, Ints] = {}
        """By shard, the numbers of the coins in the last scrape."""

    def collect(self) -> Iterator[Metric]:
        now, shards = now_ms(), {n: view.by_number() for n, view in sorted(self._views().items())}
        counts = {n: take_census(summaries, now) for n, summaries in shards.items()}
        by_verdict = sum((c.by_verdict for c in counts.values()), np.zeros(len(VERDICTS)))
        by_mean = sum((c.by_mean for c in counts.values()), np.zeros(MEAN_STEPS + 1))
        self._choose({n: census.urgency for n, census in counts.items()})
        left_out = by_verdict.sum() - sum(map(len, self._shown.values()))
        steps = (f"{step / MEAN_STEPS:.2f}" for step in range(MEAN_STEPS + 1))
        yield _split("coins", "Coins by verdict.", "verdict", VERDICTS, by_verdict)
        yield _split("coins_by_mean", "Coins by their mean, rounded.", "near", steps, by_mean)
        silent = sum(census.silent for census in counts.values())
        yield gauge("coins_silent", "Coins that have been quiet for too long.", silent)
        yield gauge("coins_left_out", "Coins that have no series of their own.", left_out)
        yield from _series([shards[n].take(numbers) for n, numbers in self._shown.items()], now)

    def _choose(self, urgencies: dict[int, Bytes]) -> None:
        """Alarming coins, then silent, then changed. Among equals, those shown keep their place."""
        chosen = {shard: np.zeros(0, np.int64) for shard in urgencies}
        room = self._cap
        for level in range(HEALTHY + 1):
            highest = level + 1 if level == HEALTHY else level  # Undecided and fair are equals.
            waiting = {n: (level <= u) & (u <= highest) for n, u in urgencies.items()}
            for is_newcomer in (False, True):
                for shard, is_waiting in waiting.items():
                    if is_newcomer:
                        numbers = np.flatnonzero(is_waiting)[:room]
                    else:
                        numbers = self._shown.get(shard, np.zeros(0, np.int64))
                        numbers = numbers[numbers < len(is_waiting)]
                        numbers = numbers[is_waiting[numbers]][:room]
                    is_waiting[numbers] = False
                    chosen[shard] = np.concatenate([chosen[shard], numbers])
                    room -= len(numbers)
        self._shown = chosen


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"flipstream_{name}", meaning, value)


def _split(
    name: str, meaning: str, label: str, parts: Iterable[str], counts: NDArray[np.number]
) -> Metric:
    family = GaugeMetricFamily(f"flipstream_{name}", meaning, labels=[label])
    for part, count in zip(parts, counts.tolist(), strict=True):
        family.add_metric([part], count)
    return family


def _series(shards: list[Summaries], now: int) -> Iterator[Metric]:
    """A family at a time: holding all their samples at once would provoke a full collection."""
    coins = [name.decode() for summaries in shards for name in summaries.names.tolist()]
    parts = [(summaries.figures, _derived(summaries, now)) for summaries in shards]
    for name, meaning in _COIN_GAUGES.items():
        family = GaugeMetricFamily(f"flipstream_coin_{name}", meaning, labels=["coin"])
        columns = (derived[name] if name in derived else own[name] for own, derived in parts)
        for coin, value in zip(coins, np.concatenate([[], *columns]).tolist(), strict=True):
            if not math.isnan(value):
                family.add_metric([coin], value)
        yield family
    # Grafana has no way to quote every name for PromQL, but it can percent-encode any.
    meaning = "1, with the coin's name percent-encoded as key, for use in queries."
    info = GaugeMetricFamily("flipstream_coin_info", meaning, labels=["coin", "key"])
    for coin in coins:
        info.add_metric([coin, quote(coin, safe="")], 1)
    yield info


def _derived(summaries: Summaries, now: int) -> dict[str, NDArray[np.float64]]:
    """The gauges that are not figures as they stand. NaN stands for no series."""
    bands = [(np.nan, np.nan) if s.target is None else s.band for s in summaries.standards]
    fair_low, fair_high = np.array(bands)[summaries.figures["standard"]].T
    latest = summaries.figures["last_flip_at"]
    return {
        "fair_low": fair_low,
        "fair_high": fair_high,
        "last_flip_timestamp_seconds": np.where(latest > 0, latest / 1000, np.nan),
        "silent": np.where(summaries.are_silent(now), 1, np.nan),
    }
