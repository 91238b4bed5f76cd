"""A view of the whole fleet, kept by reading the summaries topic."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
import numpy as np

from streams.core.errors import FlipstreamError
from streams.core.figures import figures_of
from streams.core.names import Names
from streams.core.priors import parse_prior
from streams.core.standards import Standard, default_tolerance
from streams.core.summary import Summary
from streams.core.view import View
from streams.kafka.cluster import Cluster
from streams.kafka.reading import Reader, last_of_each_key
from streams.wire.decoder import Records

_decode = msgspec.json.Decoder(Summary).decode
_PACE_SECONDS = 0.1


class Follower:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._rules = cluster.settings.standards
        self._names = Names()
        self._standards: list[Standard] = [Standard()]
        self._numbers: dict[tuple[object, ...], int] = {}
        self.view = View(self._names, self._standards)
        self.caught_up = asyncio.Event()

    async def run(self) -> None:
        async with self._caught_up() as reader:
            while True:
                await asyncio.sleep(_PACE_SECONDS)
                for records in await reader.poll():
                    self._add(last_of_each_key(records))
                    await asyncio.sleep(0)

    async def read_once(self) -> View:
        async with self._caught_up():
            return self.view

    @asynccontextmanager
    async def _caught_up(self) -> AsyncIterator[Reader]:
        name = self._cluster.settings.summaries_topic
        if not (topic := (await self._cluster.topics(name)).get(name)):
            raise FlipstreamError(
                f"there is no topic {name}; start `flipstream run` first, or check --app-id"
            )
        async with Reader.open(self._cluster, topic.all()) as reader:
            async for records, _ in reader.to_the_end():
                self._add(last_of_each_key(records))
            self.caught_up.set()
            yield reader

    def _add(self, records: Records) -> None:
        numbers = self._names.add(records.keys)
        is_gone = records.values.stop < records.values.start
        try:
            summaries = list(map(_decode, records.values.take(~is_gone).tolist()))
        except msgspec.DecodeError as error:
            raise FlipstreamError(
                f"{self._cluster.settings.summaries_topic} holds a record that is not a summary "
                f"({error}); check --output-topic"
            ) from None
        self.view.update(
            numbers[~is_gone], figures_of(summaries, list(map(self._number, summaries)))
        )
        if np.any(is_gone):
            self.view.remove(numbers[is_gone])

    def _number(self, summary: Summary) -> int:
        """A summary says what it was judged by, but for when its coin counts as silent."""
        rules = self._rules
        own = rules.for_coin(summary.coin) if len(rules.all) > 1 else rules.all[0]
        key = (
            summary.prior,
            summary.target,
            summary.tolerance,
            summary.level,
            own.silent_after_seconds,
        )
        if key not in self._numbers:
            tolerance = default_tolerance(None) if summary.tolerance is None else summary.tolerance
            self._numbers[key] = len(self._standards)
            self._standards.append(Standard(parse_prior(key[0]), key[1], tolerance, *key[3:]))
        return self._numbers[key]
