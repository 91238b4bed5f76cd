"""The first stage: read the input however it is partitioned, and send each coin to its shard.

The router keeps no state and needs no transactions. It may repeat itself, as shards drop
what they have seen, but it must never leave a gap. So a chunk is sent only once the one before
it to that shard is acknowledged, and an offset is committed only once all below it are.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiokafka
from aiokafka import TopicPartition, errors

from streams.clock import now_ms
from streams.core.batch import Batch, concatenate
from streams.core.errors import FlipstreamError
from streams.kafka import chunks
from streams.kafka.cluster import (
    DEADLINE_SECONDS,
    HEARTBEAT_SECONDS,
    SESSION_TIMEOUT_SECONDS,
    Cluster,
)
from streams.kafka.records import Fetch, Unpacker, first_places
from streams.kafka.topics import Topics
from streams.kafka.writing import send_chunks
from streams.metrics import Metrics
from streams.supervisor import Doubt
from streams.wire.decoder import Decoder

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 0.5
_PACE_SECONDS = 0.05
"""A small fetch costs as much as thousands of records, so light traffic is left to gather."""
_LIGHT_BYTES = 1 << 20
_ROUND_BYTES = 32 << 20
"""Decoded events are sent once they take this much memory, however well they were compressed."""


class Router(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, topics: Topics, metrics: Metrics) -> None:
        self._cluster, self._topics, self._metrics = cluster, topics, metrics
        self._group = f"{cluster.settings.app_id}-router"
        self._consumer = cluster.consumer(
            group_id=self._group,
            auto_offset_reset="none",
            session_timeout_ms=SESSION_TIMEOUT_SECONDS * 1000,
            heartbeat_interval_ms=int(HEARTBEAT_SECONDS * 1000),
        )
        self._producer = cluster.producer()
        self._unpacker, self._decoder = Unpacker(), Decoder(cluster.settings.mapping)
        # Decoding in the event loop would starve the agent and the commits under a backlog.
        self._thread = ThreadPoolExecutor(1, "router")
        # An offset means something only for the topics that it was read from and routed to.
        self._stamp = f"{topics.input.id.hex()}:{topics.routed.id.hex()}"
        self._routed: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._sending: asyncio.Task[None] = asyncio.create_task(asyncio.sleep(0))
        self._has_place = False
        self.is_assigned = False

    async def run(self, stop: asyncio.Event) -> None:
        self._consumer.subscribe([self._topics.input.name], listener=self)
        await self._producer.start()
        await self._consumer.start()
        commit_at = 0.0
        while not stop.is_set():
            fetched = await self._poll()
            if fetched:
                await self._route(fetched)
            is_light = sum(len(fetch.raw) for fetch in fetched.values()) < _LIGHT_BYTES
            if is_light:
                await self._sending
                await asyncio.sleep(_PACE_SECONDS)
            if time.monotonic() > commit_at:
                await self._commit()
                commit_at = time.monotonic() + _COMMIT_SECONDS
        await self._sending
        await self._commit()
        await self._consumer.stop()
        await self._producer.stop()

    def lag(self) -> int:
        """Offsets of our partitions that can be read and have not been routed."""
        assigned = self._consumer.assignment() & self._routed.keys()
        ends = {tp: self._consumer.last_stable_offset(tp) or 0 for tp in assigned}
        return sum(max(end - self._routed[tp], 0) for tp, end in ends.items())

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._commit()

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        # aiokafka would swallow an error raised here, so the polling loop finds our place.
        self._consumer.pause(*assigned)
        self._routed, self._committed = {}, {}
        self._has_place = False
        self.is_assigned = True

    async def _find_place(self) -> None:
        """Start at the group's offset or, without a valid one, at the beginning."""
        self._has_place = True
        partitions = list(self._consumer.assignment())
        if not partitions:
            return
        starts = await self._cluster.starts(partitions)
        stored = await self._cluster.group_offsets("router")
        if not self._has_place or self._consumer.assignment() != set(partitions):
            return  # Another rebalance has come between.
        for tp in partitions:
            offset, stamp = stored.get(tp, (-1, ""))
            self._routed[tp] = offset if offset >= 0 and stamp in (self._stamp, "") else starts[tp]
            self._consumer.seek(tp, self._routed[tp])
        self._consumer.resume(*partitions)

    async def _poll(self) -> dict[TopicPartition, Fetch]:
        if not self._has_place:
            await self._find_place()
        try:
            fetched = await self._consumer.getmany(timeout_ms=250)
        except errors.NoOffsetForPartitionError:
            return {}  # A new assignment, whose place is about to be found.
        except errors.OffsetOutOfRangeError as error:
            await self._skip_expired(error.args[0])
            return {}
        return {tp: fetch for tp, (fetch,) in fetched.items()}

    async def _skip_expired(self, offsets: dict[TopicPartition, int]) -> None:
        await self._check_topics()
        starts, ends = await self._cluster.starts(offsets), await self._cluster.ends(offsets)
        for tp, offset in offsets.items():
            if tp not in self._consumer.assignment() or tp not in self._routed:
                continue
            if offset > ends[tp]:
                raise FlipstreamError(
                    f"partition {tp.partition} of {tp.topic} ends at {ends[tp]}, below the offset "
                    f"{offset} that was read, so new flips would pass for old ones; "
                    "switch to a new input topic"
                )
            if (lost := starts[tp] - offset) > 0:
                log.error("%d records of %s-%d expired before they were read", lost, *tp)
                self._metrics.expired.inc(lost)
                self._routed[tp] = starts[tp]
                self._consumer.seek(tp, starts[tp])

    async def _check_topics(self) -> None:
        """aiokafka fetches by name, and would go on reading a new topic of the same name."""
        ours = self._topics.input, self._topics.routed
        found = await self._cluster.topics(*(topic.name for topic in ours))
        for topic in ours:
            if topic.name not in found or found[topic.name].id != topic.id:
                raise Doubt(f"the topic {topic.name} has been deleted")

    async def _route(self, fetched: dict[TopicPartition, Fetch]) -> None:
        routed = self._routed
        await self._check_topics()
        rounds, loop = self._rounds(fetched), asyncio.get_running_loop()
        is_last = False
        while not is_last:
            by_shard, is_last = await loop.run_in_executor(self._thread, next, rounds)
            await self._sending
            reached = {tp: fetch.next_offset for tp, fetch in fetched.items() if is_last}
            self._sending = asyncio.create_task(self._send(by_shard, routed, reached))

    def _rounds(
        self, fetched: dict[TopicPartition, Fetch]
    ) -> Iterator[tuple[dict[int, list[bytes]], bool]]:
        """Yield each shard's chunks, and whether they are the last from these fetches."""
        fetches, source = list(fetched.values()), self._topics.input
        runs = [
            chunks.Run(source.name, source.id, tp.partition, place, fetched[tp].offset)
            for tp, place in zip(fetched, first_places(fetches), strict=True)
        ]
        envelope = chunks.Envelope(self._topics.routed.id, self._topics.shards, now_ms(), runs)
        batches: list[Batch] = []
        size = 0
        for records, broken in self._unpacker.unpack(fetches):
            if size > _ROUND_BYTES:
                yield chunks.split(concatenate(batches), envelope), False
                batches, size = [], 0
            batches.append(batch := self._decoder.decode(records))
            size += batch.nbytes
            if broken:
                batch.rejects = sorted(batch.rejects + broken, key=lambda reject: reject.place)
        yield chunks.split(concatenate(batches), envelope), True

    async def _send(
        self,
        by_shard: dict[int, list[bytes]],
        routed: dict[TopicPartition, int],
        reached: dict[TopicPartition, int],
    ) -> None:
        await send_chunks(self._producer, self._topics.routed.name, by_shard)
        routed.update(reached)

    async def _commit(self) -> None:
        ours = self._consumer.assignment()
        moved = {
            tp: offset
            for tp, offset in self._routed.items()
            if tp in ours and offset != self._committed.get(tp)
        }
        if moved:
            # If the partitions have moved on, their next owner repeats a little.
            with suppress(errors.CommitFailedError, errors.IllegalStateError):
                async with asyncio.timeout(DEADLINE_SECONDS):
                    await self._consumer.commit({tp: (at, self._stamp) for tp, at in moved.items()})
                self._committed |= moved
