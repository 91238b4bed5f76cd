"""Samples of each stored format. Every later release must open these very bytes."""

import shutil
from contextlib import closing
from pathlib import Path

import msgspec

from streams import backups
from streams.core.batch import Batch
from streams.core.events import Event, Flips
from streams.core.row import opaque
from streams.core.spans import Spans
from streams.embedded.store import Store
from streams.kafka import chunks
from streams.kafka.state import Restorer
from streams.wire.decoder import Records
from tests.support.core import new_ledger, publish

SAMPLES = Path(__file__).parent / "v1"


def check(ledger, seen):
    """Each sample holds these two coins, and knows which of the first's events it has seen."""
    ledger.resume(0, "", seen)
    again = [Event(b"lab-7", Flips(1), boot, seq) for boot, seq in ((1, 0), (1, 5), (2, 0), (1, 3))]
    ledger.apply(Batch.of(again), now_ms=1)
    found = {c: (s.heads, s.tails, s.duplicates, s.repeat_rate) for c, s in publish(ledger).items()}
    assert found == {"lab-7": (6, 2, 3, 3 / 7), "rig-ü": (7, 3, 0, None)}


def test_a_chunk():
    batch, envelope = chunks.decode((SAMPLES / "routed.chunk").read_bytes())
    ledger = new_ledger()
    ledger.apply(batch, envelope.arrived_ms)
    check(ledger, [])
    assert envelope.runs[0].offset_at(int(batch.place[0])) == 100
    assert [reject.reason for reject in batch.rejects] == ["unknown_outcome"]


def test_the_records_of_a_state_partition():
    pairs = msgspec.msgpack.decode((SAMPLES / "state.msgpack").read_bytes())
    ledger = new_ledger()
    restorer = Restorer(ledger.table)
    restorer.add(Records.keyed(*zip(*pairs, strict=True)))
    progress = restorer.progress()
    assert (progress.offset, progress.coins, progress.marks[0].offset) == (1, 2, 104)
    check(ledger, restorer.seen())


def test_the_sqlite_file(tmp_path):
    ledger = new_ledger()
    with closing(Store(Path(shutil.copy(SAMPLES / "flipstream.db", tmp_path)))) as store:
        check(ledger, store.load(ledger.table)[1])
        assert [group.reason for group in store.reject_groups()] == ["unknown_outcome"]


def test_a_backup():
    backup, ledger = backups.read(SAMPLES / "coins.backup"), new_ledger()
    ledger.table.restore(backup.table.names.spans, Spans.of(opaque(backup.table.rows).tolist()))
    check(ledger, backup.seen)
    assert [reject.reason for reject in backup.rejects] == ["unknown_outcome"]
