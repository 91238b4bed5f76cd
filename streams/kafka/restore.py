"""Putting a backup into an application on Kafka."""

import asyncio
from collections.abc import Iterable

import msgspec
import numpy as np
from aiokafka import TopicPartition, errors
from aiokafka.admin import RecordsToDelete

from streams.backups import Backup
from streams.core.errors import FlipstreamError, SettingError
from streams.core.names import MISSING
from streams.core.row import copy_rows
from streams.core.spans import Spans
from streams.kafka import rejects, topics
from streams.kafka.checksums import partitions_of
from streams.kafka.cluster import Cluster, Topic
from streams.kafka.follower import Follower
from streams.kafka.lanes import Note
from streams.kafka.marks import Mark
from streams.kafka.state import Progress, state_records
from streams.kafka.topics import Like, Topics
from streams.kafka.writing import Outgoing, tombstones, write, write_by_key

Start = str | dict[int, int]
"""`earliest`, `latest`, or an offset for each partition."""


async def restore(
    cluster: Cluster, backup: Backup, start: Start | None, *, overwrite: bool
) -> None:
    """Every check comes before the first change, and workers halt until the last one is made."""
    names, source = topics.topic_names(cluster.settings), backup.manifest.input
    before = await cluster.topics(*names.values())
    shards = cluster.settings.shards or (len(source.marks) if source else topics.DEFAULT_SHARDS)
    offsets, keeps_marks = await _plan(cluster, backup, before.get(names["input"]), shards, start)
    like = await _clear(cluster, before, shards, overwrite)
    found = Topics(**await topics.ensure(cluster, names, shards, like))

    progress = Progress.at_first(found)
    if source and source.summaries_id == found.summaries.id:
        progress.summary_partitions = source.summary_partitions
    for shard in range(shards):
        unfinished = state_records(
            _with(progress, is_restoring=True), Spans.of([]), backup.table.rows[:0]
        )
        await _commit(cluster, found, shard, unfinished)
    published = await _withdraw_others(cluster, found, backup, progress.summary_partitions)
    await _replace_rejects(cluster, found, backup)
    note = str(Note.for_topics(found))
    places = await cluster.starts(found.input.all()) | offsets
    await cluster.set_offsets("router", {tp: (offset, note) for tp, offset in places.items()})
    # Without these, losing the offsets would count all before them again.
    seals = [
        Mark(found.input.id, tp.partition, of_rejects, offset, 0)
        for tp, offset in places.items()
        for of_rejects in (False, True)
    ]
    # With no fingerprint, every summary is published again, under a higher version.
    progress.version = max(backup.manifest.version, published)
    for shard in range(shards):
        marks = [Mark(*mark) for mark in source.marks[shard]] if source and keeps_marks else seals
        await _commit(cluster, found, shard, _records(backup, shard, _with(progress, marks=marks)))


_with = msgspec.structs.replace


async def _plan(
    cluster: Cluster, backup: Backup, topic: Topic | None, shards: int, start: Start | None
) -> tuple[dict[TopicPartition, int], bool]:
    """Where the routers are to start, and whether the backup's marks hold there."""
    source = backup.manifest.input
    if source and topic and source.topic_id == topic.id:
        if start is not None:
            raise SettingError(
                "this is the backup's own input, so it knows its place; drop --start"
            )
        if shards != len(source.marks):
            backup.check_movable("another number of shards")
        return await _checked(cluster, topic, source.offsets), shards == len(source.marks)
    backup.check_movable("another input topic")
    if start is None:
        raise SettingError(
            f"{cluster.settings.input_topic} is new to this backup, so say where its uncounted "
            "flips begin: --start earliest, --start latest, or offsets such as --start 0:120,1:98"
        )
    if isinstance(start, dict):
        if topic is None or start.keys() != set(range(topic.partitions)):
            raise SettingError("--start must give an offset for every partition of the input")
        return await _checked(cluster, topic, start), False
    backup.check_nothing_is_left_behind()
    return await cluster.ends(topic.all()) if topic and start == "latest" else {}, False


async def _checked(
    cluster: Cluster, topic: Topic, offsets: dict[int, int]
) -> dict[TopicPartition, int]:
    """Input that has expired since is reported by the router, as at any other time."""
    places = {TopicPartition(topic.name, number): offset for number, offset in offsets.items()}
    for tp, end in (await cluster.ends(places)).items():
        if places[tp] > end:
            raise FlipstreamError(
                f"partition {tp.partition} of {tp.topic} ends at {end}, before offset {places[tp]}"
            )
    return places


async def _clear(
    cluster: Cluster, before: dict[str, Topic], shards: int, overwrite: bool
) -> dict[str, Like]:
    """Delete the routed and state topics, so nothing meant for the old state reaches the new."""
    names = topics.topic_names(cluster.settings)
    if await cluster.members(cluster.group("router")):
        raise FlipstreamError("workers are running; stop them all, and try again")
    ours = {role: before[names[role]] for role in ("state", "routed") if names[role] in before}
    if any((await cluster.ends([tp for topic in ours.values() for tp in topic.all()])).values()):
        if not overwrite:
            raise FlipstreamError(
                f"the application {cluster.settings.app_id} holds state already; "
                "replace it with --overwrite, or choose another --app-id"
            )
    elif all(topic.partitions == shards for topic in ours.values()):
        return {}
    doomed = [topic.name for topic in ours.values()]
    configs = await cluster.configs(*doomed, only_own=True)
    replicas = {
        topic.name: len(topic.partitions[0].replicas) for topic in await cluster.describe(*doomed)
    }
    for name, code, *_ in (await cluster.admin.delete_topics(doomed)).topic_error_codes:
        if code:
            raise errors.for_code(code)(name)
    async with cluster.waiting("delete topics"):
        while await cluster.topics(*doomed):
            await asyncio.sleep(0.1)
    return {role: Like(replicas[topic.name], configs[topic.name]) for role, topic in ours.items()}


async def _commit(cluster: Cluster, found: Topics, shard: int, records: Iterable[Outgoing]) -> None:
    """Under the shard's own transactional id, which fences any worker that is merely frozen."""
    producer = cluster.shard_producer(shard)
    try:
        await cluster.patiently("fence a shard's last owner", producer.start)
        async with cluster.waiting("commit a shard"), producer.transaction():
            await asyncio.gather(*await write(producer, found.state.name, shard, *records))
    finally:
        await cluster.abandon(producer)


def _records(backup: Backup, shard: int, progress: Progress) -> Iterable[Outgoing]:
    table = backup.table
    own = np.flatnonzero(partitions_of(table.names.spans, progress.shards) == shard)
    owners = partitions_of(Spans.of([coin for coin, _, _ in backup.seen]), progress.shards)
    seen = [backup.seen[number] for number in np.flatnonzero(owners == shard).tolist()]
    names, rows = table.names.spans.take(own), copy_rows(table.rows, own)
    return state_records(_with(progress, coins=len(own)), names, rows, seen)


async def _withdraw_others(cluster: Cluster, found: Topics, backup: Backup, partitions: int) -> int:
    """Give a tombstone to each coin that the backup lacks. Return the highest version published."""
    published = (await Follower(cluster).read_once()).by_number()
    is_other = published.are_present() & (backup.table.names.find(published.names) == MISSING)
    async with cluster.producer() as producer, cluster.waiting("take tombstones"):
        others = tombstones(published.names.take(is_other))
        await asyncio.gather(
            *await write_by_key(producer, found.summaries.name, partitions, others)
        )
    return int(published.figures["version"].max(initial=0))


async def _replace_rejects(cluster: Cluster, found: Topics, backup: Backup) -> None:
    """Later rejects will be made again, and a replay would count both copies."""
    ends = await cluster.ends(found.rejects.all())
    if due := {tp: RecordsToDelete(end) for tp, end in ends.items() if end}:
        await cluster.patiently("delete rejects", lambda: cluster.admin.delete_records(due))
    await cluster.set_offsets("replay", {tp: (end, "") for tp, end in ends.items()})
    async with (
        cluster.producer(enable_idempotence=True) as producer,
        cluster.waiting("take rejects"),
    ):
        records = rejects.restored_records(backup.rejects)
        await asyncio.gather(*await write(producer, found.rejects.name, 0, records))
