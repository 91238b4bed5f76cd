"""The state topic's records: a row per coin, a set per boot, and one record of progress.

Names are UTF-8, in which the bytes 0xFE and 0xFF never occur. They begin the other keys.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from streams.core.errors import FlipstreamError
from streams.core.native import Flags
from streams.core.row import Rows
from streams.core.spans import Spans
from streams.core.table import Table
from streams.kafka.marks import Mark
from streams.kafka.reading import last_of_each_key
from streams.kafka.topics import Topics
from streams.kafka.writing import Outgoing
from streams.wire.decoder import Records

PROGRESS_FORMAT = 1

_PROGRESS_KEY = b"\xff"
_SEEN_PREFIX = 0xFE
_SEEN_KEY = struct.Struct("<Bq")  # The prefix and the boot. The coin follows.


class Progress(msgspec.Struct):
    """Where a shard stands. Its format covers the sets of `seq` too."""

    shards: int
    routed_id: bytes
    summaries_id: bytes
    summary_partitions: int
    """As at the first start, so that a coin's summaries never move to another partition."""
    offset: int = 0
    """The first chunk that the rows do not include."""
    marks: list[Mark] = []
    coins: int = 0
    version: int = 0
    fingerprint: str = ""
    commands: list[str] = []
    """The ids of the latest commands."""
    is_restoring: bool = False
    """A backup is being written over the state, which is not yet whole."""

    @classmethod
    def at_first(cls, found: Topics) -> "Progress":
        return cls(found.shards, found.routed.id, found.summaries.id, found.summaries.partitions)

    def check_whole(self, shard: int, coins_found: int) -> None:
        if self.is_restoring:
            raise FlipstreamError("a restore was not finished; run it again, with --overwrite")
        if self.coins != coins_found:
            raise FlipstreamError(
                f"shard {shard} had {self.coins:,} coins, but the state topic now holds "
                f"{coins_found:,} of them; restore a backup"
            )

    def offset_in(self, routed_id: bytes) -> int:
        """On a new routed topic, the routers start again and the marks drop what they repeat."""
        return self.offset if routed_id == self.routed_id else 0


def state_records(
    progress: Progress,
    names: Spans,
    rows: Rows,
    seen: Sequence[tuple[bytes, int, bytes | None]] = (),
    retired: Sequence[bytes] = (),
) -> tuple[Outgoing, Outgoing]:
    """One checkpoint's records, of which the progress comes last."""
    starts = np.arange(len(rows)) * rows.itemsize
    others = {
        **dict.fromkeys(retired),
        **{_SEEN_KEY.pack(_SEEN_PREFIX, boot) + coin: stored for coin, boot, stored in seen},
        _PROGRESS_KEY: bytes([PROGRESS_FORMAT]) + msgspec.msgpack.encode(progress),
    }
    return (
        Outgoing(names, Spans(rows.view(np.uint8), starts, starts + rows.itemsize)),
        Outgoing(Spans.of(list(others)), Spans.of_nullable(list(others.values()))),
    )


def are_progress(records: Records) -> Flags:
    found: Flags = records.keys.data[records.keys.start] == _PROGRESS_KEY[0]
    return found


class Restorer:
    """Fills a table from a state partition, read in order."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._others: dict[bytes, bytes] = {}

    def add(self, records: Records) -> None:
        records = last_of_each_key(records)
        is_row = records.keys.data[records.keys.start] < _SEEN_PREFIX
        rows, others = records.take(is_row), records.take(~is_row)
        self._table.restore(rows.keys, rows.values)
        self._others.update(zip(others.keys.tolist(), others.values.tolist(), strict=True))

    def progress(self) -> Progress | None:
        """None if nothing has been stored."""
        stored = self._others.get(_PROGRESS_KEY)
        if stored is None and not len(self._table):
            return None
        if stored and stored[0] == PROGRESS_FORMAT:
            with suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(stored[1:], type=Progress)
        raise FlipstreamError(
            f"the state topic is not in format {PROGRESS_FORMAT}, so it is damaged or comes "
            "from a newer flipstream; upgrade, or restore it from a backup"
        )

    def seen(self) -> list[tuple[bytes, int, bytes]]:
        return [
            (key[_SEEN_KEY.size :], _SEEN_KEY.unpack_from(key)[1], value)
            for key, value in self._others.items()
            if value and len(key) > _SEEN_KEY.size
        ]
