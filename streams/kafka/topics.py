"""The five topics of an application: made where missing, and checked."""

import asyncio
import logging
from collections.abc import Iterator
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic

from streams.core.errors import FlipstreamError, SettingError
from streams.kafka.cluster import MAX_RECORD_BYTES, Cluster, Topic
from streams.settings import Settings
from streams.supervisor import Doubt

log = logging.getLogger(__name__)

DEFAULT_SHARDS = 12
COMPACTION_LAG_SECONDS = 30
"""How long the state's records are left alone, so that a backup can read a whole checkpoint."""

# The active segment is never compacted, and a purge frees only whole segments.
_SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(600_000)}
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"} | _SMALL_SEGMENTS
CONFIGS = {
    "input": {"cleanup.policy": "delete"},
    "routed": _KEPT | _SMALL_SEGMENTS,
    "state": _COMPACTED | {"min.compaction.lag.ms": str(COMPACTION_LAG_SECONDS * 1000)},
    "summaries": _COMPACTED,
    "rejects": _KEPT,
}


class Topics(NamedTuple):
    input: Topic
    routed: Topic
    state: Topic
    summaries: Topic
    rejects: Topic

    @property
    def shards(self) -> int:
        return self.state.partitions


class Like(NamedTuple):
    """What an operator chose for a topic, to be kept when it is made anew."""

    replicas: int = -1
    config: dict[str, str] = {}  # noqa: RUF012


def topic_names(settings: Settings) -> dict[str, str]:
    names = {role: f"{settings.app_id}-{role}" for role in Topics._fields}
    names |= {"input": settings.input_topic, "summaries": settings.summaries_topic}
    if len(set(names.values())) < len(names):
        raise SettingError(
            f"the topics {', '.join(names.values())} must all differ; "
            "change --input-topic or --output-topic"
        )
    return names


async def prepare(cluster: Cluster) -> Topics:
    names = topic_names(cluster.settings)
    found = await cluster.topics(names["state"], names["routed"])
    shards = next((topic.partitions for topic in found.values()), None)
    topics = Topics(**await ensure(cluster, names, shards))
    check_partitions(topics.routed, topics.state, cluster.settings.shards)
    for warning in await check_configs(cluster):
        log.warning("%s", warning)
    return topics


async def check_configs(cluster: Cluster) -> list[str]:
    """Raise for a setting that would lose flips. Return warnings about the others."""
    names = topic_names(cluster.settings)
    configs = await cluster.configs(*names.values())
    return [w for role, name in names.items() for w in config_warnings(role, name, configs[name])]


async def check_unchanged(cluster: Cluster, *known: Topic) -> None:
    found = await cluster.topics(*(topic.name for topic in known))
    for topic in known:
        if topic.name not in found or found[topic.name].id != topic.id:
            raise Doubt(f"the topic {topic.name} has been deleted")


async def existing(cluster: Cluster) -> Topics:
    names = topic_names(cluster.settings)
    found = await cluster.topics(*names.values())
    if missing := [name for name in names.values() if name not in found]:
        raise FlipstreamError(
            f"there is no topic {missing[-1]}; start `flipstream run` first, "
            "or check --app-id and the topics' names"
        )
    return Topics(**{role: found[name] for role, name in names.items()})


async def ensure(
    cluster: Cluster,
    names: dict[str, str],
    shards: int | None = None,
    like: dict[str, Like] | None = None,
) -> dict[str, Topic]:
    """The topics with these roles and names, created if need be."""
    shards = shards or cluster.settings.shards or DEFAULT_SHARDS
    found = await cluster.topics(*names.values())
    # aiokafka takes -1, the broker's default replication, only beside empty assignments.
    missing = [
        NewTopic(
            name,
            1 if role == "rejects" else shards,
            replicas,
            {} if replicas < 0 else None,
            CONFIGS[role] | config,
        )
        for role, name in names.items()
        for replicas, config in [(like or {}).get(role, Like())]
        if name not in found
    ]
    if missing:
        response = await cluster.patiently(
            "create topics", lambda: cluster.admin.create_topics(missing)
        )
        for name, code, message in response.topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                raise FlipstreamError(
                    f"cannot create the topic {name} ({message or errors.for_code(code).message}); "
                    "create it as docs/kafka.md describes"
                )
    async with cluster.waiting("create topics"):
        while len(found) < len(names):  # Brokers hear of a new topic after its creator does.
            await asyncio.sleep(0.05)
            found = await cluster.topics(*names.values())
    return {role: found[name] for role, name in names.items()}


def check_partitions(routed: Topic, state: Topic, wanted: int | None) -> None:
    if routed.partitions != state.partitions:
        raise FlipstreamError(
            f"{routed.name} has {routed.partitions} partitions but "
            f"{state.name} has {state.partitions}, so coins would be parted from their "
            f"counts; stop every worker and delete {routed.name}, which is then made anew"
        )
    if wanted not in (None, state.partitions):
        raise SettingError(
            f"--shards is {wanted}, but this application was created with {state.partitions}; "
            "leave it out, or start a new application with --app-id"
        )


def config_warnings(role: str, name: str, config: dict[str, str]) -> Iterator[str]:
    wanted = CONFIGS[role]["cleanup.policy"]
    policy = config.get("cleanup.policy", wanted)
    if policy != wanted:
        problem = f"the topic {name} has cleanup.policy={policy}"
        if role == "summaries":
            yield f"{problem}, so quiet coins will drop out of it; set it to compact"
        else:
            raise FlipstreamError(f"{problem}, which would lose flips; set it to {wanted}")
    if (
        role != "input"
        and int(config.get("max.message.bytes", MAX_RECORD_BYTES)) < MAX_RECORD_BYTES
    ):
        raise FlipstreamError(
            f"the topic {name} has max.message.bytes={config['max.message.bytes']}; "
            f"raise it to {MAX_RECORD_BYTES} or more"
        )
