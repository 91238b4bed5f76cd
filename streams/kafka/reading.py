"""Reading whole topics, outside any group."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager

import aiokafka
import numpy as np
from aiokafka import TopicPartition

from streams.core.errors import FlipstreamError
from streams.core.names import distinct
from streams.kafka.cluster import Cluster
from streams.kafka.records import Fetch, Unpacker
from streams.wire.decoder import Records


class Reader:
    """Committed records, from the start of some partitions."""

    def __init__(self, cluster: Cluster, consumer: aiokafka.AIOKafkaConsumer) -> None:
        self._cluster, self._consumer = cluster, consumer
        self._unpacker = Unpacker()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, cluster: Cluster, partitions: Collection[TopicPartition], **options: object
    ) -> AsyncIterator["Reader"]:
        # Closing waits for the fetch that is under way, so none may last long.
        consumer = cluster.consumer(auto_offset_reset="earliest", fetch_max_wait_ms=200, **options)
        try:
            await cluster.patiently("admit a reader", consumer.start)
            consumer.assign(list(partitions))
            yield cls(cluster, consumer)
        finally:
            await consumer.stop()

    async def remaining(self, ends: dict[TopicPartition, int]) -> int:
        async with self._cluster.waiting("give offsets"):
            gaps = [end - await self._consumer.position(tp) for tp, end in ends.items()]
        return sum(max(gap, 0) for gap in gaps)

    async def to_the_end(self) -> AsyncIterator[tuple[Records, int]]:
        """Slices up to the high watermarks as they are now, with the offsets that remain.

        An open transaction below them is waited for: it may yet commit.
        """
        ends = await self._cluster.ends(self._consumer.assignment())
        left = await self.remaining(ends)
        while left:
            async with self._cluster.waiting(f"end a transaction on {next(iter(ends)).topic}"):
                while not (fetches := await self._fetch()):
                    pass
            left = await self.remaining(ends)
            for records in self._unpack(fetches):
                yield records, left
                await asyncio.sleep(0)

    async def poll(self) -> Iterator[Records]:
        return self._unpack(await self._fetch())

    async def _fetch(self) -> list[Fetch]:
        return [fetch for (fetch,) in (await self._consumer.getmany(timeout_ms=500)).values()]

    def _unpack(self, fetches: list[Fetch]) -> Iterator[Records]:
        for records, broken in self._unpacker.unpack(fetches):
            if broken:
                topic = next(iter(self._consumer.assignment())).topic
                raise FlipstreamError(f"the topic {topic} is damaged; restore a backup")
            yield records


def last_of_each_key(records: Records) -> Records:
    keys, which = distinct(records.keys)
    last = np.empty(keys.size, np.int64)
    last[which] = np.arange(records.size)
    return records.take(last)
