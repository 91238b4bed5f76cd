"""The backup file, and when one may be moved.

It is a signature, a format byte, frames, and the SHA-256 of all that. A frame is its length in
eight bytes and then zstd-compressed MessagePack. The last frame is the manifest.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import cramjam
import msgspec
import numpy as np

from streams.core.errors import FlipstreamError
from streams.core.events import MAX_COINS, KeptReject
from streams.core.row import ROW, copy_rows
from streams.core.spans import Spans
from streams.core.table import Table

BACKUP_FORMAT = 1

_SIGNATURE = b"flipstream backup\n"
_DIGEST_BYTES, _LENGTH_BYTES = 32, 8
_ROWS_PER_FRAME, _FRAME_BYTES = 50_000, 16 << 20
_MAX_FRAME_BYTES = 64 << 20

Item = TypeVar("Item")
Seen = tuple[bytes, int, bytes]
"""Coin, boot, and the stored set of `seq`."""


class Input(msgspec.Struct):
    """How far a Kafka application had got. It means something only on the same input topic."""

    topic: str
    topic_id: bytes
    offsets: dict[int, int]
    """By partition. All below is counted, and the marks say what is beyond."""
    marks: list[list[tuple[bytes, int, bool, int, int]]]
    """By shard."""
    unread: int
    summaries_id: bytes
    summary_partitions: int


class Manifest(msgspec.Struct, tag="manifest"):
    taken_ms: int
    version: int
    coins: int
    is_drained: bool
    """Nothing was running, and nothing beyond the offsets had been counted."""
    input: Input | None = None
    """None for the embedded server."""


class _Coins(msgspec.Struct, tag="coins"):
    names: list[bytes]
    rows: bytes


class _Sets(msgspec.Struct, tag="seen"):
    items: list[Seen]


class _Rejects(msgspec.Struct, tag="rejects"):
    items: list[KeptReject]


_decode = msgspec.msgpack.Decoder(Manifest | _Coins | _Sets | _Rejects).decode


class Backup(NamedTuple):
    manifest: Manifest
    table: Table
    seen: list[Seen]
    rejects: list[KeptReject]

    def check_movable(self, destination: str) -> None:
        """Marks neither merge nor travel, so a move needs a state that can do without them."""
        if not self.manifest.is_drained:
            raise FlipstreamError(
                f"this backup was taken while flips were being counted, so it cannot move to "
                f"{destination}; stop flipstream cleanly, and take another"
            )

    def check_nothing_is_left_behind(self) -> None:
        if (source := self.manifest.input) and source.unread:
            raise FlipstreamError(
                f"{source.unread:,} records of {source.topic} were unread when this backup was "
                "taken, and would be left behind; stop the senders, let a worker catch up, "
                "stop it, and take another"
            )


class Writer:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write

    def add_coins(self, table: Table, seen: list[Seen]) -> None:
        present = np.flatnonzero(table.rows["format"])
        for start in range(0, len(present), _ROWS_PER_FRAME):
            some = present[start : start + _ROWS_PER_FRAME]
            names = table.names.spans.take(some).tolist()
            self.add(_Coins(names, copy_rows(table.rows, some).tobytes()))
        for sets in _runs(seen, lambda entry: len(entry[0]) + len(entry[2])):
            self.add(_Sets(sets))

    def add_rejects(self, rejects: Iterable[KeptReject]) -> None:
        for some in _runs(rejects, lambda r: len(r.key or b"") + len(r.value or b"")):
            self.add(_Rejects(some))

    def add(self, frame: Manifest | _Coins | _Sets | _Rejects) -> None:
        packed = bytes(cramjam.zstd.compress(msgspec.msgpack.encode(frame), level=1))
        self._write(len(packed).to_bytes(_LENGTH_BYTES) + packed)


def _runs(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    run, size = [], 0
    for item in items:
        run.append(item)
        if (size := size + size_of(item)) > _FRAME_BYTES or len(run) == _ROWS_PER_FRAME:
            yield run
            run, size = [], 0
    if run:
        yield run


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """The file appears whole or not at all, so a failure never costs an earlier backup."""
    draft, digest = path.with_name(f"{path.name}.{os.getpid()}.part"), hashlib.sha256()

    def write(content: bytes) -> None:
        digest.update(content)
        file.write(content)

    try:
        if path.exists() and path.stat().st_size:
            with path.open("rb") as existing:
                if existing.read(len(_SIGNATURE)) != _SIGNATURE:
                    raise FlipstreamError(f"{path} exists, and is no backup; choose another name")
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            write(_SIGNATURE + bytes([BACKUP_FORMAT]))
            yield Writer(write)
            file.write(digest.digest())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise FlipstreamError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Backup:
    """All of a backup, checked."""
    try:
        with path.open("rb") as file:
            return parse(file, str(path))
    except OSError as error:
        raise FlipstreamError(f"cannot read {path}: {error.strerror}") from None


def parse(file: BinaryIO, name: str) -> Backup:
    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        raise FlipstreamError(f"{name} is not a flipstream backup")
    if (found := int.from_bytes(file.read(1))) > BACKUP_FORMAT:
        raise FlipstreamError(f"{name} is in format {found}, from a newer flipstream; upgrade")
    try:
        return _gather(_frames(file))
    except (ValueError, msgspec.DecodeError, cramjam.DecompressionError) as error:
        raise FlipstreamError(
            f"{name} is cut off or damaged ({error}), and nothing was changed; use another backup"
        ) from None


def _frames(file: BinaryIO) -> Iterator[Manifest | _Coins | _Sets | _Rejects]:
    start, end = file.tell(), file.seek(0, os.SEEK_END) - _DIGEST_BYTES
    digest = hashlib.sha256()
    file.seek(0)
    while (left := end - file.tell()) > 0:
        digest.update(file.read(min(left, _FRAME_BYTES)))
    if file.read() != digest.digest():
        raise ValueError("its checksum does not match")
    file.seek(start)
    buffer = np.empty(_MAX_FRAME_BYTES, np.uint8).data
    while file.tell() < end:
        packed = file.read(min(int.from_bytes(file.read(_LENGTH_BYTES)), end))
        yield _decode(buffer[: cramjam.zstd.decompress_into(packed, buffer)])


def _gather(frames: Iterable[Manifest | _Coins | _Sets | _Rejects]) -> Backup:
    table, manifest = Table(MAX_COINS), None
    seen: list[Seen] = []
    rejects: list[KeptReject] = []
    for frame in frames:
        match frame:
            case _Coins(names, rows):
                table.restore(Spans.of(names), Spans.cut(rows, np.full(len(names), ROW.itemsize)))
            case _Sets(sets):
                seen += sets
            case _Rejects(some):
                rejects += some
            case Manifest():
                manifest = frame
    if manifest is None or manifest.coins != len(table):
        raise ValueError("some of it is missing")
    return Backup(manifest, table, seen, rejects)
