"""On Kafka, the workers have one MQTT session, and a consumer group says who holds it.

A session for each worker would lose flips: Mosquitto goes on dealing a shared subscription's
messages to a worker that has gone for good, and forgets the subscription when it restarts.
"""

import asyncio
import hashlib
import logging
from contextlib import AsyncExitStack, suppress

import aiokafka
import msgspec
from aiokafka import TopicPartition, errors

from streams.core.errors import SettingError, Unavailable
from streams.kafka import topics
from streams.kafka.cluster import HEARTBEAT_SECONDS, SESSION_TIMEOUT_SECONDS, Cluster
from streams.mqtt.session import Session, new_client_id
from streams.mqtt.subscriber import Subscriber
from streams.settings import Settings
from streams.supervisor import Doubt, Life

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(parts)).digest()


async def take_turns(settings: Settings, subscriber: Subscriber, life: Life) -> None:
    try:
        async with Cluster(settings, life.name) as cluster:
            await _Election(cluster, subscriber, life).run()
    except Unavailable as error:
        raise Doubt(str(error)) from None  # The worker reached it a moment ago.


class _Election(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Whoever is assigned one partition, which is never read, holds the session.

    The note on that partition's offset is the Session.
    """

    def __init__(self, cluster: Cluster, subscriber: Subscriber, life: Life) -> None:
        self._cluster, self._subscriber, self._life = cluster, subscriber, life
        settings, source = cluster.settings, subscriber.source
        own_share = settings.mqtt_client_id if source.is_shared else None
        self._role = f"mqtt-{_digest(source.address, own_share)[:4].hex()}"
        self._group = cluster.group(self._role)
        self._seat = TopicPartition(topics.topic_names(settings)["rejects"], 0)
        self._consumer = cluster.consumer(
            group_id=self._group,
            session_timeout_ms=SESSION_TIMEOUT_SECONDS * 1000,
            heartbeat_interval_ms=int(HEARTBEAT_SECONDS * 1000),
        )
        self._held = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._is_news = False

    async def run(self) -> None:
        if self._life.restarts:
            await self._cluster.dismiss_former_self(self._group)
        self._consumer.subscribe([self._seat.topic], listener=self)
        try:
            await self._consumer.start()
            while True:
                async with self._turn:
                    if self._is_news:
                        await self._take_place()
                await self._consumer.getmany()  # It raises the group's errors, and shows life.
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            await self._let_go()
            await self._consumer.stop()
            raise

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """The group waits for this, so the next holder gets nothing that we have stored."""
        await self._life.watch.guard(self._let_go())

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._is_news = True

    async def _let_go(self) -> None:
        async with self._turn:
            self._is_news = False
            await self._held.aclose()

    async def _take_place(self) -> None:
        session, source = await self._recall(), self._subscriber.source
        if self._seat in self._consumer.assignment():
            await self._held.enter_async_context(self._subscriber.holding(session, self._remember))
        elif not session.filters:
            return  # The holder is about to make the session.
        else:
            log.info("another worker reads %s; this one stands by", source)
            if session.filters != set(source.filters):
                filters = ", ".join(sorted(session.filters))
                log.warning("it reads %s; give every worker the same --mqtt-topic", filters)
            self._subscriber.stand_by()
        self._is_news = False

    async def _recall(self) -> Session:
        settings = self._cluster.settings
        _, note = (await self._cluster.group_offsets(self._role)).get(self._seat, (0, ""))
        if not note:
            # Not at random, since the notes of an empty group expire and the session does not.
            cluster_id = (await self._cluster.admin.describe_cluster())["cluster_id"]
            usual = new_client_id(_digest(cluster_id, settings.input_topic))
            return Session(settings.mqtt_client_id or usual)
        session = msgspec.json.decode(note, type=Session)
        if settings.mqtt_client_id not in (None, session.client_id):
            raise SettingError(
                f"the workers share the MQTT session {session.client_id}, and a second would count "
                "every flip again; leave out --mqtt-client-id or, to start a new session, stop "
                f"them all and delete the group {self._group}"
            )
        return session

    async def _remember(self, session: Session) -> None:
        note = msgspec.json.encode(session).decode()
        # If the seat has moved on, its next holder notes the same.
        with suppress(errors.CommitFailedError, errors.IllegalStateError):
            await self._consumer.commit({self._seat: (0, note)})
