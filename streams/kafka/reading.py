"""Reading whole topics, outside any group."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager

import aiokafka
import numpy as np
from aiokafka import TopicPartition

from streams.core.errors import FlipstreamError
from streams.core.names import distinct
from streams.kafka.cluster import Cluster
from streams.kafka.records import Unpacker
from streams.wire.decoder import Records


class Reader:
    """Committed records, from the start of some partitions."""

    def __init__(
        self, consumer: aiokafka.AIOKafkaConsumer, ends: dict[TopicPartition, int]
    ) -> None:
        self._consumer = consumer
        self._ends = ends
        self._unpacker = Unpacker()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, cluster: Cluster, partitions: Collection[TopicPartition]
    ) -> AsyncIterator["Reader"]:
        ends = await cluster.ends(partitions)
        async with cluster.consumer(auto_offset_reset="earliest") as consumer:
            consumer.assign(partitions)
            yield cls(consumer, ends)

    async def remaining(self) -> int:
        """Offsets still to read, up to where the partitions ended when this was opened."""
        gaps = [end - await self._consumer.position(tp) for tp, end in self._ends.items()]
        return sum(max(gap, 0) for gap in gaps)

    async def poll(self) -> Iterator[Records]:
        """The last record of each key, in each slice of what has arrived."""
        fetched = await self._consumer.getmany(timeout_ms=500)
        return self._latest(fetched)

    def _latest(
        self, fetched: dict[TopicPartition, list[aiokafka.ConsumerRecord]]
    ) -> Iterator[Records]:
        for records, broken in self._unpacker.unpack([fetch for (fetch,) in fetched.values()]):
            if broken:
                raise FlipstreamError(f"the topic {next(iter(fetched)).topic} is damaged")
            keys, which = distinct(records.keys)
            last = np.empty(keys.size, np.int64)
            last[which] = np.arange(records.size)
            yield records.take(last)
