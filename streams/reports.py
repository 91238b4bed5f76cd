"""What a running flipstream answers, over HTTP or through Kafka."""

from collections import deque
from typing import Literal, NamedTuple

import msgspec

from streams.core.events import Reject
from streams.core.summary import Summary

_SAMPLES = 3
_SAMPLE_BYTES = 300


class Receipt(NamedTuple):
    """What became of some values. Each reject's place is its value's number, from zero."""

    accepted: int
    rejects: list[Reject]


class Unread(msgspec.Struct, omit_defaults=True):
    reason: str
    detail: str
    line: int
    """From 1. A body that is one JSON value is all line 1."""
    index: int
    """From 0, among the events of that line."""


class Outcome(msgspec.Struct):
    accepted: int
    """Events that are now durable, duplicates included."""
    rejected: int
    rejects: list[Unread]


class Page(msgspec.Struct):
    coins: list[Summary]
    next: str | None
    """The path of the following page."""


class Retired(msgspec.Struct):
    """Stands in a stream of summaries for a coin that is gone."""

    coin: str


class Sample(msgspec.Struct):
    where: str
    detail: str
    key: str | None
    value: str | None


class RejectGroup(msgspec.Struct):
    reason: str
    count: int
    samples: list[Sample]
    """The latest few, shortened."""


class Rejects(msgspec.Struct):
    rejects: list[RejectGroup]


class Replayed(msgspec.Struct):
    read: int = 0
    still_rejected: int = 0


Level = Literal["ok", "warning", "problem"]


class Finding(msgspec.Struct):
    check: str
    level: Level
    found: str
    remedy: str = ""


def sample(where: str, detail: str, key: bytes | None, value: bytes | None) -> Sample:
    key_text, value_text = (
        None if part is None else part[:_SAMPLE_BYTES].decode(errors="backslashreplace")
        for part in (key, value)
    )
    return Sample(where, detail, key_text, value_text)


class RejectGroups:
    """Counts rejects by reason, and keeps the latest few of each."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._samples: dict[str, deque[Sample]] = {}

    def add(self, reason: str, latest: Sample, count: int = 1) -> None:
        self._counts[reason] = self._counts.get(reason, 0) + count
        self._samples.setdefault(reason, deque(maxlen=_SAMPLES)).append(latest)

    def groups(self) -> list[RejectGroup]:
        commonest = sorted(self._counts.items(), key=lambda item: -item[1])
        return [RejectGroup(why, count, list(self._samples[why])) for why, count in commonest]
