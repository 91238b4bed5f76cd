"""Talking to an application through Kafka alone. Workers and commands both do it this way."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiokafka
import numpy as np
from aiokafka import errors

from streams.backend import decode_aside
from streams.clock import now_ms
from streams.core.batch import Batch
from streams.core.errors import Unavailable
from streams.core.events import Command, Reject
from streams.core.spans import Spans
from streams.core.view import View
from streams.kafka import chunks, rejects, security, topics
from streams.kafka.checksums import partitions_of
from streams.kafka.cluster import DEADLINE_SECONDS, MAX_RECORD_BYTES, Cluster, Topic
from streams.kafka.follower import Follower
from streams.kafka.writing import Outgoing, send_chunks, write_by_key
from streams.reports import Receipt, RejectGroup, Replayed
from streams.wire.decoder import Decoder, Records
from streams.wire.mapping import Mapping

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]

_DRAIN_SECONDS = 5
MAX_VALUE_BYTES = MAX_RECORD_BYTES - 1000


class KafkaBackend:
    def __init__(self, cluster: Cluster, spawn: Spawn) -> None:
        self._cluster, self._spawn = cluster, spawn
        self._decoder = Decoder(cluster.settings.mapping)
        self._input: Topic | None = None
        self._producer: aiokafka.AIOKafkaProducer | None = None
        self._following: tuple[Follower, asyncio.Task[None]] | None = None
        self._outstanding = rejects.Outstanding(cluster)
        self._turn, self._decoding = asyncio.Lock(), asyncio.Lock()

    async def close(self) -> None:
        if self._following:
            self._following[1].cancel()
            await asyncio.wait([self._following[1]])
        if self._producer:
            await self._producer.stop()

    @asynccontextmanager
    async def _available(self, seconds: float | None = DEADLINE_SECONDS) -> AsyncIterator[None]:
        if not self._cluster.is_connected:
            raise Unavailable("still connecting to Kafka")
        try:
            async with asyncio.timeout(seconds):
                yield
        except (errors.KafkaError, TimeoutError) as error:
            security.raise_if_denied(error)
            raise Unavailable(
                f"Kafka does not answer: {str(error) or 'a deadline passed'}"
            ) from None

    async def accept(
        self, values: Sequence[bytes], keys: Sequence[bytes | None] | None, origin: str
    ) -> Receipt:
        """Values go to the input as they are, bad ones too, to become rejects in the usual way."""
        records = Records.keyed(keys or [None] * len(values), values)
        batch = await self._decode(records)
        # A record goes where its first coin's others do, so that each coin keeps its order.
        coin = np.full(len(values), batch.names.size)
        coin[batch.place[::-1]] = batch.coin[::-1]
        coins = Spans.of_nullable([*batch.names.tolist(), None])
        outgoing = Outgoing(records.keys, records.values)
        if keys is None:
            # A key would name the coin of any event in the record that lacks one.
            is_alone = np.bincount(batch.place, minlength=len(values)) == 1
            is_alone[[reject.place for reject in batch.rejects]] = False
            outgoing = Outgoing(coins.take(np.where(is_alone, coin, -1)), records.values)
        fits = outgoing.keys.sizes() + outgoing.values.sizes() <= MAX_VALUE_BYTES
        await self.produce(
            Outgoing(*(part.take(fits) for part in outgoing[:2])), coins.take(coin[fits])
        )
        too_long = np.flatnonzero(~fits).tolist()
        if not too_long:
            return Receipt(len(batch), batch.rejects)
        detail = f"it is over {MAX_VALUE_BYTES:,} bytes, too long for Kafka; it was not kept"
        found = [reject for reject in batch.rejects if reject.place not in too_long]
        found += [Reject(n, 0, "too_long", detail, None, None) for n in too_long]
        return Receipt(int(fits[batch.place].sum()), sorted(found, key=lambda r: r.place))

    async def _decode(self, records: Records) -> Batch:
        async with self._decoding:
            return await decode_aside(self._decoder, records)

    async def produce(self, records: Outgoing, coins: Spans) -> None:
        """Write records to the input, each on the partition of its coin."""
        # The idempotent producer retries exactly once, so it is left to the caller to give up.
        async with self._available(seconds=None):
            async with self._turn:
                if self._input is None:
                    name = self._cluster.settings.input_topic
                    self._input = (await topics.ensure(self._cluster, {"input": name}))["input"]
                if self._producer is None:
                    producer = self._cluster.producer(enable_idempotence=True)
                    await producer.start()
                    self._producer = producer
            producer, topic = self._producer, self._input
            try:
                await asyncio.gather(
                    *await write_by_key(producer, topic.name, topic.partitions, records, coins)
                )
            except BaseException:
                # After a failure its sequence numbers are in doubt, and its queue must not grow.
                if self._producer is producer:
                    self._producer = None
                    self._spawn(self._cluster.abandon(producer))
                raise

    async def view(self) -> View:
        async with self._available(seconds=None):
            if self._following is None:
                follower = Follower(self._cluster)
                self._following = follower, asyncio.create_task(follower.run())
            follower, task = self._following
            if not follower.caught_up.is_set():
                waiting = asyncio.create_task(follower.caught_up.wait())
                await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
                waiting.cancel()
            if task.done():
                self._following = None
                task.result()
            return follower.view

    async def obey(self, command: Command) -> None:
        """A command goes to the routed topic, where a device that writes flips has no rights."""
        async with self._available():
            found = await topics.existing(self._cluster)
            await self._let_routers_catch_up(found.input)
            envelope = chunks.Envelope(found.routed.id, found.shards, now_ms(), [], [command])
            shard = int(partitions_of(Spans.of([command.coin]), found.shards)[0])
            async with self._cluster.producer() as producer:
                chunk = chunks.encode(Batch.of([]), envelope)
                await send_chunks(self._cluster, producer, found.routed.name, {shard: [chunk]})

    async def _let_routers_catch_up(self, topic: Topic) -> None:
        """So that flips sent before a reset are, as a rule, counted before it."""
        ends, starts = (
            await self._cluster.ends(topic.all()),
            await self._cluster.starts(topic.all()),
        )
        for _ in range(_DRAIN_SECONDS * 10):
            routed = await self._cluster.group_offsets("router")
            if all(max(routed.get(tp, (0,))[0], starts[tp]) >= end for tp, end in ends.items()):
                return
            await asyncio.sleep(0.1)

    async def rejects(self) -> list[RejectGroup]:
        async with self._available(seconds=None):
            return await self._outstanding.groups()

    async def replay(self, mapping: Mapping) -> Replayed:
        async with self._available(seconds=None):
            return await rejects.replay(self._cluster, mapping)
