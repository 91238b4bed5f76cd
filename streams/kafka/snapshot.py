"""A shard's state, read by someone who does not own it and while its owner goes on writing."""

import time
from typing import NamedTuple

from aiokafka import TopicPartition

from streams.core.errors import FlipstreamError
from streams.core.events import MAX_COINS
from streams.core.table import Table
from streams.kafka.cluster import DEADLINE_SECONDS, Cluster
from streams.kafka.reading import Reader
from streams.kafka.state import Progress, Restorer, are_progress
from streams.kafka.topics import COMPACTION_LAG_SECONDS, Topics
from streams.wire.decoder import Records


class Snapshot(NamedTuple):
    progress: Progress | None
    table: Table
    seen: list[tuple[bytes, int, bytes]]


async def read_snapshot(
    cluster: Cluster, found: Topics, shard: int, *, with_rows: bool = True, offset: int = 0
) -> Snapshot:
    """The state as one checkpoint left it, once that includes the chunks below `offset`."""
    table = Table(MAX_COINS)
    held: list[Records] = []
    restorer, deadline = Restorer(table), time.monotonic() + DEADLINE_SECONDS
    async with Reader.open(cluster, [TopicPartition(found.state.name, shard)]) as reader:

        def add(records: Records) -> None:
            """A checkpoint's progress comes last. What follows it is held until the next."""
            ends = are_progress(records).nonzero()[0]
            if not with_rows:
                restorer.add(records.take(ends))
                return
            cut = ends[-1] + 1 if len(ends) else 0
            if cut:
                for earlier in (*held, records.take(slice(cut))):
                    restorer.add(earlier)
                held.clear()
            rest = records.take(slice(cut, None))
            held.append(Records.keyed(rest.keys.nullable(), rest.values.nullable()))

        # Compaction may remove a row before we reach it, for the sake of one beyond our end.
        # It spares recent records, so a last pass that is quick has missed nothing.
        while True:
            began = time.monotonic()
            async for records, _ in reader.to_the_end():
                add(records)
            if time.monotonic() - began > COMPACTION_LAG_SECONDS / 3:
                deadline = time.monotonic() + DEADLINE_SECONDS
                continue
            progress = restorer.progress()
            if (progress.offset_in(found.routed.id) if progress else 0) >= offset:
                return Snapshot(progress, table, restorer.seen())
            if time.monotonic() > deadline:
                raise FlipstreamError(
                    f"shard {shard} has flips that are routed but not counted; "
                    "start a worker, wait until it has no lag, and try again"
                )
            for records in await reader.poll():
                add(records)
