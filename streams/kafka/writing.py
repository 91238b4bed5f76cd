"""Writing many records with few calls."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any

import aiokafka
import numpy as np

from streams.core.native import Ints
from streams.core.spans import Spans
from streams.kafka.checksums import partitions_of
from streams.kafka.cluster import Cluster

Record = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]
"""Key, value and headers."""
NO_HEADERS: list[tuple[str, bytes]] = []


def groups(labels: Ints, count: int) -> Iterator[tuple[int, Ints]]:
    """Each label below `count` that occurs, with the places where it does, in order."""
    # A stable sort of narrow integers is a radix sort.
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    stops = np.bincount(labels, minlength=count).cumsum().tolist()
    for label, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
        if start < stop:
            yield label, order[start:stop]


async def send_chunks(
    cluster: Cluster,
    producer: aiokafka.AIOKafkaProducer,
    topic: str,
    by_shard: dict[int, list[bytes]],
) -> None:
    """At most one chunk is in flight to a shard, so none can overtake or outlive a lost one."""

    async def in_order(shard: int) -> None:
        for chunk in by_shard[shard]:
            async with cluster.waiting("take routed flips"):
                await producer.send_and_wait(topic, chunk, partition=shard)

    await asyncio.gather(*map(in_order, by_shard))


async def write(
    producer: aiokafka.AIOKafkaProducer, topic: str, partition: int, records: Iterable[Record]
) -> list[asyncio.Future[Any]]:
    """Queue records in order. They have arrived only once every returned future is done."""
    deliveries, batch = [], producer.create_batch()
    for key, value, headers in records:
        while batch.append(key=key, value=value, timestamp=None, headers=headers) is None:
            deliveries.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    if batch.record_count():
        deliveries.append(await producer.send_batch(batch, topic, partition=partition))
    return deliveries


async def write_tombstones(
    producer: aiokafka.AIOKafkaProducer, topic: str, partitions: int, keys: list[bytes]
) -> list[asyncio.Future[Any]]:
    deliveries = []
    for partition, which in (
        groups(partitions_of(Spans.of(keys), partitions), partitions) if keys else ()
    ):
        tombstones = ((keys[number], None, NO_HEADERS) for number in which.tolist())
        deliveries += await write(producer, topic, partition, tombstones)
    return deliveries
