"""One shard: fence its last owner, restore it, apply chunks in order, and commit."""

import asyncio
import logging
import time
from itertools import repeat

import aiokafka
import msgspec
from aiokafka import TopicPartition

from streams.clock import now_ms
from streams.core.errors import FlipstreamError
from streams.core.events import Reject, remember
from streams.core.ledger import Checkpoint, Ledger
from streams.core.spans import Spans
from streams.kafka import chunks
from streams.kafka.checksums import partitions_of
from streams.kafka.cluster import DEADLINE_SECONDS, Cluster
from streams.kafka.marks import Marks
from streams.kafka.reading import Reader
from streams.kafka.rejects import reject_record
from streams.kafka.state import Progress, Restorer, state_records
from streams.kafka.topics import Topics
from streams.kafka.writing import NO_HEADERS, groups, write
from streams.metrics import Metrics
from streams.supervisor import Doubt
from streams.wire.encoder import refused_as_rejects

log = logging.getLogger(__name__)

_MAX_RECORDS_PER_PRODUCER = 1 << 30
"""aiokafka's sequence numbers go wrong at twice this, where Kafka's wrap to zero."""


class Shard:
    def __init__(self, number: int, cluster: Cluster, topics: Topics, metrics: Metrics) -> None:
        self.number = number
        self._cluster, self._topics, self._metrics = cluster, topics, metrics
        settings = cluster.settings
        self.ledger = Ledger(settings.standards, -(-settings.max_coins // topics.shards))
        self._progress = Progress(topics.shards, topics.summaries.partitions, topics.routed.id)
        self._marks = Marks([])
        self._rejects: list[tuple[chunks.Run, Reject]] = []
        self._producer: aiokafka.AIOKafkaProducer = cluster.producer(
            transactional_id=f"{settings.app_id}-shard-{number}", compression_type="snappy"
        )
        self._records_written = 0
        self._lock = asyncio.Lock()
        self.is_dirty = False
        self.next_offset = 0
        """The first chunk that has not been applied."""
        self.stored_offset = 0
        """The first chunk that has not been committed."""
        self.events_per_chunk = 1.0

    @property
    def routed(self) -> TopicPartition:
        return TopicPartition(self._topics.routed.name, self.number)

    async def open(self) -> None:
        """Fence first: the state's end is known only once nobody else can add to it."""
        async with asyncio.timeout(DEADLINE_SECONDS):
            await self._producer.start()
        # Asked before the restore, which then shows every commit that a purge followed.
        start = (await self._cluster.starts([self.routed]))[self.routed]
        stored, self.is_dirty = await self._restore()
        if stored:
            self._adopt(stored)
        if start > self.stored_offset:
            raise FlipstreamError(
                f"shard {self.number} needs {self._topics.routed.name} from offset "
                f"{self.stored_offset}, but it now starts at {start}, so flips would be lost; stop "
                "every worker and delete that topic, to count again what the input still holds"
            )

    async def _restore(self) -> tuple[Progress | None, bool]:
        restorer, state = (
            Restorer(self.ledger),
            TopicPartition(self._topics.state.name, self.number),
        )
        async with (
            asyncio.timeout(DEADLINE_SECONDS) as deadline,
            Reader.open(self._cluster, [state]) as reader,
        ):
            while await reader.remaining():
                for records in await reader.poll():
                    restorer.add(records)
                    deadline.reschedule(asyncio.get_running_loop().time() + DEADLINE_SECONDS)
        return restorer.finish()

    def _adopt(self, stored: Progress) -> None:
        self._check_shards(stored.shards)
        self._marks, self._progress.commands = Marks(stored.marks), stored.commands
        self._progress.summary_partitions = min(
            stored.summary_partitions, self._topics.summaries.partitions
        )
        # On a new routed topic, the routers start again and the marks drop what they repeat.
        if stored.routed_id == self._topics.routed.id:
            self.next_offset = self.stored_offset = stored.offset

    def _check_shards(self, shards: int) -> None:
        if shards != self._topics.shards:
            raise FlipstreamError(
                f"this application was created with {shards} shards, but {self._topics.state.name} "
                f"now has {self._topics.shards} partitions, so coins would be parted from their "
                "counts; restore a backup under a new --app-id"
            )

    def take(self, offset: int, value: bytes | None) -> None:
        """Apply the chunk at this offset of the routed topic, unless that is done already."""
        if offset < self.next_offset:
            return
        if offset > self.next_offset:
            raise Doubt(f"shard {self.number} was given chunk {offset} before {self.next_offset}")
        batch, envelope = chunks.decode(value)
        self.next_offset, self.is_dirty = offset + 1, True
        if envelope.routed_id != self._topics.routed.id:
            return  # Meant for a topic that was deleted, along with the chunks before it.
        self._check_shards(envelope.shards)
        self.events_per_chunk = max(len(batch) + len(batch.rejects), 1)
        for command in envelope.commands:
            if command.id not in self._progress.commands:
                self._progress.commands = remember(self._progress.commands, command)
                self.ledger.table.obey(command)
        batch = self._marks.unseen(batch, envelope)
        refusals = self.ledger.apply(batch, envelope.arrived_ms).refusals
        for reject in (*batch.rejects, *map(chunks.fitted, refused_as_rejects(batch, refusals))):
            self._rejects.append((envelope.run_at(reject.place), reject))

    async def commit(self) -> None:
        """Store rows, summaries, rejects, marks and offset in one transaction.

        A crash before the transaction's commit leaves none of them, and the next owner applies
        the same chunks again. A crash after it leaves all, and the next owner skips those chunks.
        """
        async with self._lock:
            if not self.is_dirty:
                return
            began = time.monotonic()
            # No await comes between these, so they describe the same moment.
            checkpoint = self.ledger.checkpoint(now_ms())
            rejects, self._rejects, self.is_dirty = self._rejects, [], False
            progress = msgspec.structs.replace(
                self._progress,
                offset=self.next_offset,
                marks=self._marks.stored(),
                version=checkpoint.version,
                fingerprint=self.ledger.fingerprint,
            )
            async with asyncio.timeout(DEADLINE_SECONDS):
                await self._producer.begin_transaction()
                # The commit itself would not notice a failed delivery.
                await asyncio.gather(*await self._write(checkpoint, rejects, progress))
                await self._producer.commit_transaction()
            self.stored_offset = progress.offset
            self.ledger.confirm(checkpoint)
            self._metrics.committed(checkpoint, [r for _, r in rejects], time.monotonic() - began)
            self._records_written += len(checkpoint.rows) + len(checkpoint.seen) + len(rejects) + 1
            if self._records_written > _MAX_RECORDS_PER_PRODUCER:
                raise Doubt(f"shard {self.number} is due for a new producer")

    async def _write(
        self, checkpoint: Checkpoint, rejects: list[tuple[chunks.Run, Reject]], progress: Progress
    ) -> list[asyncio.Future[object]]:
        producer, topics, summaries = self._producer, self._topics, checkpoint.summaries
        state = state_records(checkpoint, summaries.names.tolist(), progress)
        deliveries = await write(producer, topics.state.name, self.number, state)
        count = progress.summary_partitions
        for partition, which in groups(partitions_of(summaries.names, count), count):
            own = summaries.take(which)
            records = zip(
                own.names.tolist(), map(msgspec.json.encode, own.each()), repeat(NO_HEADERS)
            )
            deliveries += await write(producer, topics.summaries.name, partition, records)
        retired = Spans.of(checkpoint.retired_names)
        for partition, which in groups(partitions_of(retired, count), count):
            tombstones = zip(retired.take(which).tolist(), repeat(None), repeat(NO_HEADERS))
            deliveries += await write(producer, topics.summaries.name, partition, tombstones)
        partition = self.number % topics.rejects.partitions
        rejected = (reject_record(run, reject) for run, reject in rejects)
        return deliveries + await write(producer, topics.rejects.name, partition, rejected)

    async def close(self) -> None:
        async with self._lock, asyncio.timeout(DEADLINE_SECONDS):
            await self._producer.stop()
