"""The state topic's records: a row per coin, a set per boot, and one record of progress.

Names are UTF-8, in which the bytes 0xFE and 0xFF never occur. They begin the other keys.
"""

import struct
from collections.abc import Iterator
from itertools import repeat

import msgspec

from streams.core.errors import FlipstreamError
from streams.core.ledger import Checkpoint, Ledger
from streams.core.row import opaque
from streams.kafka.marks import Mark
from streams.kafka.writing import NO_HEADERS, Record
from streams.wire.decoder import Records

PROGRESS_FORMAT = 1

_PROGRESS_KEY = b"\xff"
_SEEN_PREFIX = 0xFE
_SEEN_KEY = struct.Struct("<Bq")  # The prefix and the boot. The coin follows.


class Progress(msgspec.Struct):
    """Where a shard stands. Its format covers the sets of `seq` too."""

    shards: int
    summary_partitions: int
    """As at the first start, so that a coin's summaries never move to another partition."""
    routed_id: bytes
    offset: int = 0
    """The first chunk that the rows do not include."""
    marks: list[Mark] = []
    version: int = 0
    fingerprint: str = ""
    commands: list[str] = []
    """The ids of the latest commands."""


def state_records(
    checkpoint: Checkpoint, names: list[bytes], progress: Progress
) -> Iterator[Record]:
    yield from zip(names, opaque(checkpoint.rows).tolist(), repeat(NO_HEADERS))
    yield from zip(checkpoint.retired_names, repeat(None), repeat(NO_HEADERS))
    for coin, boot, stored in checkpoint.seen:
        yield _SEEN_KEY.pack(_SEEN_PREFIX, boot) + coin, stored, NO_HEADERS
    yield _PROGRESS_KEY, bytes([PROGRESS_FORMAT]) + msgspec.msgpack.encode(progress), NO_HEADERS


class Restorer:
    """Fills a ledger from a state partition, read in order."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._others: dict[bytes, bytes | None] = {}

    def add(self, records: Records) -> None:
        is_row = records.keys.data[records.keys.start] < _SEEN_PREFIX
        rows, others = records.take(is_row), records.take(~is_row)
        self._ledger.table.restore(rows.keys, rows.values)
        self._others.update(zip(others.keys.tolist(), others.values.tolist(), strict=True))

    def finish(self) -> tuple[Progress | None, bool]:
        """Return the progress, if any was stored, and whether every summary is due again."""
        stored = self._others.pop(_PROGRESS_KEY, None)
        if stored is None and not len(self._ledger.table):
            return None, False
        if not stored or stored[0] != PROGRESS_FORMAT:
            raise FlipstreamError(
                f"the state topic is not in format {PROGRESS_FORMAT}, so it is damaged or comes "
                "from a newer flipstream; upgrade, or restore it from a backup"
            )
        progress = msgspec.msgpack.decode(stored[1:], type=Progress)
        seen = [
            (key[_SEEN_KEY.size :], _SEEN_KEY.unpack_from(key)[1], value)
            for key, value in self._others.items()
            if value
        ]
        return progress, self._ledger.resume(progress.version, progress.fingerprint, seen)
