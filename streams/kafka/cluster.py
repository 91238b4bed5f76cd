"""Connections to Kafka, and the questions that are asked of it."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple, Self

import aiokafka
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streams.core.errors import FlipstreamError
from streams.kafka import seams, security
from streams.settings import Settings

MAX_RECORD_BYTES = 1_000_000
"""The most that we put in a record or a batch. Some hosted clusters allow no more."""
REQUEST_TIMEOUT_SECONDS = 10
SESSION_TIMEOUT_SECONDS = 8
HEARTBEAT_SECONDS = 0.5
METADATA_AGE_SECONDS = 5
DEADLINE_SECONDS = 60
"""For fencing, for a commit, and for any progress in reading or sending."""
_CONNECT_SECONDS = 5


class Unreachable(FlipstreamError):
    """No broker answers."""


class Topic(NamedTuple):
    name: str
    id: bytes
    """New each time a topic of this name is created."""
    partitions: int

    def all(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.partitions)]


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_connected = False
        self.options: dict[str, Any] = {
            "bootstrap_servers": settings.broker,
            "client_id": settings.app_id,
            "request_timeout_ms": REQUEST_TIMEOUT_SECONDS * 1000,
            "metadata_max_age_ms": METADATA_AGE_SECONDS * 1000,
            **security.client_options(settings),
        }
        self.admin = AIOKafkaAdminClient(**self.options)
        # It reads nothing. Being `read_uncommitted`, it is told each log's real end.
        self._offsets = aiokafka.AIOKafkaConsumer(**self.options)

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._offsets.stop()
        await self.admin.close()

    async def _start(self) -> None:
        """Allow a broker that was started a moment ago the time to open its port."""
        seams.forbid_automatic_topics()
        deadline = time.monotonic() + _CONNECT_SECONDS
        while True:
            try:
                await self.admin.start()
                await self._offsets.start()
                self.is_connected = True
                return
            except errors.KafkaConnectionError:
                await security.raise_if_turned_away(self.settings)
                if time.monotonic() > deadline:
                    raise Unreachable(
                        f"cannot reach Kafka at {self.settings.broker}; check --broker, "
                        "or start one for development with: flipstream broker"
                    ) from None
                await asyncio.sleep(0.25)

    def producer(self, **options: Any) -> aiokafka.AIOKafkaProducer:
        # Room for the header, since a batch is full only once it is over the size.
        sizes = {"max_batch_size": MAX_RECORD_BYTES - 100_000, "max_request_size": MAX_RECORD_BYTES}
        return aiokafka.AIOKafkaProducer(acks="all", **self.options | sizes | options)

    async def abandon(self, producer: aiokafka.AIOKafkaProducer) -> None:
        """Close a producer without waiting for what it has not delivered."""
        seams.fail_pending(producer)
        with suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(DEADLINE_SECONDS):
                await producer.stop()

    def consumer(self, **options: Any) -> aiokafka.AIOKafkaConsumer:
        sizes = {"max_partition_fetch_bytes": 4 << 20, "fetch_max_bytes": 8 << 20}
        return seams.raw_consumer(**self.options | sizes | options)

    async def topics(self, *names: str) -> dict[str, Topic]:
        """Those of the topics that exist."""
        try:
            described = await seams.describe_topics(self.admin, list(names))
        except errors.NodeNotReadyError:
            raise Unreachable(
                f"Kafka at {self.settings.broker} answers, but the addresses that it advertises "
                "do not; check the broker's advertised.listeners"
            ) from None
        found = {}
        for code, name, topic_id, _, partitions, *_ in described:
            if code == errors.TopicAuthorizationFailedError.errno:
                raise errors.TopicAuthorizationFailedError(name)
            if partitions:
                found[name] = Topic(name, topic_id, len(partitions))
        return found

    async def configs(self, *names: str) -> dict[str, dict[str, str]]:
        """Each topic's settings; none where we may not see them."""
        wanted = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        (response,) = await self.admin.describe_configs(wanted)
        return {
            name: {key: value for key, value, *_ in entries}
            for _, _, _, name, entries in response.resources
        }

    async def group_offsets(self, role: str) -> dict[TopicPartition, tuple[int, str]]:
        """The committed offsets of one of our groups, each with its note."""
        group = f"{self.settings.app_id}-{role}"
        while True:
            try:
                stored = await self.admin.list_consumer_group_offsets(group)
                return {tp: (at, note or "") for tp, (at, note) in stored.items() if at >= 0}
            except errors.KafkaError as error:
                if "Coordinator" not in type(error).__name__:
                    raise
                await asyncio.sleep(0.1)  # The group's coordinator is starting, or has moved.

    async def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(await self._offsets.beginning_offsets(partitions)) if partitions else {}

    async def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """High watermarks, which lie beyond any open transaction."""
        return dict(await self._offsets.end_offsets(partitions)) if partitions else {}
