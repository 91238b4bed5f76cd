"""A ledger in one SQLite file. Each checkpoint is one transaction, synced before it returns."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from streams.core.errors import FlipstreamError
from streams.core.events import KeptReject
from streams.core.row import Rows, opaque
from streams.core.spans import Spans
from streams.core.table import Table
from streams.reports import RejectGroup, RejectGroups, sample

FILE_NAME = "flipstream.db"
STORE_FORMAT = 1

_APPLICATION_ID = int.from_bytes(b"flip")
_ROWS_AT_A_TIME = 50_000
# SQLite notices damage to its own structures, but not to the bytes of a value.
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {STORE_FORMAT};
    CREATE TABLE progress (value BLOB NOT NULL);
    CREATE TABLE coins (name BLOB PRIMARY KEY, row BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE seen (
        name BLOB, boot INTEGER, value BLOB NOT NULL, crc INTEGER NOT NULL,
        PRIMARY KEY (name, boot));
    CREATE TABLE rejects (
        id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT NOT NULL, arrived_ms INTEGER NOT NULL,
        reason TEXT NOT NULL, detail TEXT NOT NULL, key BLOB, value BLOB,
        is_cut INTEGER NOT NULL);
    CREATE INDEX rejects_by_reason ON rejects (reason, id);
"""


class Progress(msgspec.Struct):
    version: int = 0
    fingerprint: str = ""
    coins: int = 0
    commands: list[str] = []
    """The ids of the latest commands."""


class Change(NamedTuple):
    """What one transaction stores."""

    progress: Progress
    names: list[bytes]
    rows: Rows
    seen: Sequence[tuple[bytes, int, bytes | None]]
    rejects: Sequence[KeptReject]
    retired: Sequence[bytes] = ()
    replayed: Sequence[int] = ()


class Store:
    """Whoever opens it to write must hold its folder's lock."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        if not read_only and not path.exists():
            _create(path)
        # A writable connection would fold the log into a damaged file, even just on closing.
        self._db = self._connect("ro")
        with self._reading():
            self._check()

    def _connect(self, mode: str) -> sqlite3.Connection:
        with self._reading():
            uri = f"{self.path.resolve().as_uri()}?mode={mode}"
            return sqlite3.connect(uri, uri=True, check_same_thread=False)

    def allow_writing(self) -> None:
        self._db.close()
        self._db = self._connect("rw")
        with self._reading():
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA cache_size = -65536;"
            )

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, TypeError, msgspec.DecodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_IOERR", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_READ")):
                raise FlipstreamError(
                    f"cannot open {self.path}: {error}; check the disk's free space and our rights"
                ) from None
            raise FlipstreamError(
                f"{self.path} is damaged ({error}), and has been left as it is; "
                "restore a backup, or start afresh with another --data"
            ) from None

    def _check(self) -> None:
        owner, found = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        )
        if owner != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is not flipstream's database")
        if found != STORE_FORMAT:
            raise FlipstreamError(
                f"{self.path} is in format {found}, from a newer flipstream; upgrade to open it"
            )
        if (verdict := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All that is read inside this is of one checkpoint."""
        with self._reading(), self._db:
            self._db.execute("BEGIN")
            yield

    def progress(self) -> Progress:
        (stored,) = self._db.execute("SELECT value FROM progress").fetchone()
        return msgspec.msgpack.decode(stored, type=Progress)

    def load(self, table: Table) -> tuple[Progress, list[tuple[bytes, int, bytes]]]:
        """Fill a new table, inside a snapshot. Return the progress, and the sets of `seq`."""
        progress, coins = self.progress(), self._db.execute("SELECT name, row, crc FROM coins")
        while some := coins.fetchmany(_ROWS_AT_A_TIME):
            names, rows, crcs = zip(*some, strict=True)
            _verify(names, rows, crcs)
            table.restore(Spans.of(names), Spans.of(rows))
        if len(table) != progress.coins:
            raise sqlite3.DatabaseError("some coins are missing")
        seen = self._db.execute("SELECT name, boot, value, crc FROM seen").fetchall()
        _verify(*([entry[column] for entry in seen] for column in (0, 2, 3)))
        return progress, [entry[:3] for entry in seen]

    def write(self, change: Change) -> None:
        """A crash or an error leaves all of this stored, or none of it."""
        progress, names, rows = change.progress, change.names, opaque(change.rows).tolist()
        kept = [(*seen, *_crcs([seen[0]], [seen[2]])) for seen in change.seen if seen[2]]
        forgotten = [seen[:2] for seen in change.seen if not seen[2]]
        statements: dict[str, Sequence[Sequence[object]]] = {
            "INSERT INTO coins VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET row = excluded.row, crc = excluded.crc": list(
                zip(names, rows, _crcs(names, rows), strict=True)
            ),
            "DELETE FROM coins WHERE name = ?": [(name,) for name in change.retired],
            "REPLACE INTO seen VALUES (?, ?, ?, ?)": kept,
            "DELETE FROM seen WHERE name = ? AND boot = ?": forgotten,
            "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)": change.rejects,
            "DELETE FROM rejects WHERE id = ?": [(number,) for number in change.replayed],
            "UPDATE progress SET value = ?": [(msgspec.msgpack.encode(progress),)],
        }
        with self._db:
            for statement, values in statements.items():
                if values:
                    self._db.executemany(statement, values)

    def last_reject(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM rejects").fetchone()[0])

    def rejects(self, after: int, until: int, max_bytes: int) -> dict[int, KeptReject]:
        """The oldest rejects between two ids, by id."""
        found = {}
        with closing(self._db.cursor()) as cursor:
            query = "SELECT * FROM rejects WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
            for number, *columns, is_cut in cursor.execute(query, (after, until, _ROWS_AT_A_TIME)):
                found[number] = reject = KeptReject._make([*columns, bool(is_cut)])
                if (max_bytes := max_bytes - len(reject.value or b"")) < 0:
                    break
        return found

    def reject_groups(self) -> list[RejectGroup]:
        groups = RejectGroups()
        counts = self._db.execute("SELECT reason, count(*) FROM rejects GROUP BY reason").fetchall()
        for reason, count in counts:
            latest = self._db.execute(
                "SELECT origin || ', ' || datetime(arrived_ms / 1000, 'unixepoch') || ' UTC', "
                "detail, key, value FROM rejects WHERE reason = ? ORDER BY id DESC LIMIT 3",
                (reason,),
            ).fetchall()
            for number, columns in enumerate(reversed(latest)):
                groups.add(reason, sample(*columns), 0 if number else count)
        return groups.groups()


def _crcs(names: Sequence[bytes], values: Sequence[bytes]) -> list[int]:
    return list(map(zlib.crc32, values, map(zlib.crc32, names)))


def _verify(names: Sequence[bytes], values: Sequence[bytes], crcs: Sequence[int]) -> None:
    if _crcs(names, values) != list(crcs):
        raise sqlite3.DatabaseError("a checksum does not match")


def _create(path: Path) -> None:
    """The file appears whole, so an empty one can only be a damaged one."""
    draft = path.with_suffix(".new")
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(_SCHEMA)
            db.execute("INSERT INTO progress VALUES (?)", (msgspec.msgpack.encode(Progress()),))
        os.replace(draft, path)
    except (sqlite3.Error, OSError) as error:
        raise FlipstreamError(
            f"cannot create {path}: {error}; check the disk's free space and our rights"
        ) from None
