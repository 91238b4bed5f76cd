"""The rejects topic: its records, a summary of them, and reading them again."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import aiokafka
import msgspec
import numpy as np
from aiokafka import TopicPartition

from streams.clock import now_ms
from streams.core.batch import Batch
from streams.core.events import Reject
from streams.kafka import chunks, topics
from streams.kafka.cluster import DEADLINE_SECONDS, Cluster
from streams.kafka.topics import Topics
from streams.kafka.writing import Record, send_chunks
from streams.reports import RejectGroup, RejectGroups, Replayed, sample
from streams.wire.decoder import Decoder, Records
from streams.wire.mapping import Mapping


def reject_record(run: chunks.Run, reject: Reject) -> Record:
    headers = {
        "reason": reject.reason,
        "detail": reject.detail,
        "topic": run.topic,
        "partition": run.partition,
        "offset": run.offset_at(reject.place),
        "index": reject.index,
    } | ({"cut": "true"} if reject.is_cut else {})
    return reject.key, reject.value, [(name, str(text).encode()) for name, text in headers.items()]


def _headers(record: Any) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}


async def _read(
    cluster: Cluster, tp: TopicPartition, start: int, end: int
) -> AsyncIterator[list[Any]]:
    """Committed records between two offsets. Rejects are few, and their headers matter."""
    if start >= end:
        return
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    async with aiokafka.AIOKafkaConsumer(**cluster.options | options) as consumer:
        consumer.assign([tp])
        consumer.seek(tp, start)
        while start < end:
            async with asyncio.timeout(DEADLINE_SECONDS):
                records = []
                while await consumer.position(tp) == start:
                    records += (await consumer.getmany(timeout_ms=100)).get(tp, [])
                start = await consumer.position(tp)
            if records := [record for record in records if record.offset < end]:
                yield records


class Outstanding:
    """Groups the rejects that have not been replayed. Asked again, it reads only the new ones."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._starts: dict[TopicPartition, int] = {}
        self._reached: dict[TopicPartition, int] = {}
        self._groups = RejectGroups()
        self._turn = asyncio.Lock()

    async def groups(self) -> list[RejectGroup]:
        async with self._turn:
            partitions = (await topics.existing(self._cluster)).rejects.all()
            replayed = await self._cluster.group_offsets("replay")
            starts = {tp: replayed.get(tp, (0,))[0] for tp in partitions}
            if starts != self._starts:
                self._starts, self._reached, self._groups = starts, dict(starts), RejectGroups()
            for tp, end in (await self._cluster.ends(partitions)).items():
                async for records in _read(self._cluster, tp, self._reached[tp], end):
                    for record in records:
                        self._add(record)
                    self._reached[tp] = records[-1].offset + 1
                self._reached[tp] = end
            return self._groups.groups()

    def _add(self, record: Any) -> None:
        headers = _headers(record)
        topic, partition, offset = map(headers.get, ("topic", "partition", "offset"))
        where = f"{topic}, partition {partition}, offset {offset}"
        latest = sample(where, headers.get("detail", ""), record.key, record.value)
        self._groups.add(headers.get("reason", "unknown"), latest)


class _Intent(msgspec.Struct):
    """Recorded with the group's offset before anything is sent."""

    mapping: Mapping
    end: int


async def replay(cluster: Cluster, mapping: Mapping) -> Replayed:
    """Route the rejects as if they were input, so that the shards' marks make it happen once.

    What is still unreadable is rejected anew, beyond the end that was fixed at the start. So
    a stretch must never be routed under two mappings: one that was begun is finished as
    recorded, and then sealed in every shard, which holds even after the group's offset expires.
    """
    found, replayed = await topics.existing(cluster), Replayed()
    group = f"{cluster.settings.app_id}-replay"
    async with (
        cluster.producer() as producer,
        aiokafka.AIOKafkaConsumer(
            group_id=group, enable_auto_commit=False, **cluster.options
        ) as own,
    ):
        own.assign(found.rejects.all())
        stored = await cluster.group_offsets("replay")
        for tp, end in (await cluster.ends(found.rejects.all())).items():
            start, recorded = stored.get(tp, (0, ""))
            intents = [msgspec.json.decode(recorded, type=_Intent)] if recorded else []
            for intent in (*intents, _Intent(mapping, end)):
                await own.commit({tp: (start, msgspec.json.encode(intent).decode())})
                async for by_shard in _route(cluster, found, tp, start, intent, replayed):
                    await send_chunks(producer, found.routed.name, by_shard)
                start = intent.end
                await own.commit({tp: (start, "")})
    return replayed


async def _route(
    cluster: Cluster,
    found: Topics,
    tp: TopicPartition,
    start: int,
    intent: _Intent,
    count: Replayed,
) -> AsyncIterator[dict[int, list[bytes]]]:
    def envelope(first_offset: int, seals: bool) -> chunks.Envelope:
        run = chunks.Run(tp.topic, found.rejects.id, tp.partition, 0, first_offset)
        return chunks.Envelope(found.routed.id, found.shards, now_ms(), [run], seals=seals)

    decoder = Decoder(intent.mapping)
    async for records in _read(cluster, tp, start, intent.end):
        # Part of a record could pass for a whole one, and give the wrong count.
        cut = [record for record in records if "cut" in _headers(record)]
        whole = [record for record in records if "cut" not in _headers(record)]
        unplaced = Records.keyed([r.key for r in whole], [r.value for r in whole])
        batch = decoder.decode(
            unplaced._replace(places=np.array([r.offset for r in whole], np.int64))
        )
        for record in cut:
            reason, detail = _headers(record)["reason"], _headers(record)["detail"]
            batch.rejects.append(
                Reject(record.offset, 0, reason, detail, record.key, record.value, True)
            )
        batch.rejects.sort(key=lambda reject: reject.place)
        count.read += len(records)
        count.still_rejected += len(batch.rejects)
        yield chunks.split(batch, envelope(0, seals=False))
    seal = chunks.encode(Batch.of([]), envelope(intent.end, seals=True))
    yield {shard: [seal] for shard in range(found.shards)}
