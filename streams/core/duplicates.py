"""Which identified events have been seen before.

A row holds its latest boot's highest unbroken run of `seq`, which settles every event
that arrives in order. All else that a coin has sent is in exact sets, kept here.
"""

import struct
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from pyroaring import BitMap64

from streams.core.batch import Batch
from streams.core.counting import COUNTED, DUPLICATE, TOO_OLD
from streams.core.errors import FlipstreamError
from streams.core.events import MAX_FLIPS, NO_SEQ
from streams.core.native import Bytes, Flags, Ints, kernel
from streams.core.row import Rows

MAX_BOOTS = 256
"""Remembered for each coin. Beyond that, the boot that has been quiet longest is forgotten."""
MAX_SEQ_SPAN = 1 << 22
"""How far below its boot's highest a `seq` can be judged. A set this wide fits in a record."""

_UNSETTLED = 255
_TRIM_STEP = 1 << 16  # One container of a roaring bitmap.
_HEADER = struct.Struct("<qqq")


@dataclass(slots=True)
class _Boot:
    """What has been seen of one boot: the run from `start` to `stop`, and a set below it."""

    turn: int = 0
    """Rises each time the coin changes boot, so that the quietest boot has the lowest."""
    start: int = 0
    stop: int = 0
    below: BitMap64 = field(default_factory=BitMap64)

    def admit(self, seq: int, tally: Counter[str]) -> int:
        if seq >= self.stop:
            if seq > self.stop:
                tally["missing_seq"] += seq - self.stop if self.stop else 0
                self._start_run(seq)
            self.stop = seq + 1
            return COUNTED
        if seq >= self.start:
            return DUPLICATE
        if seq < self.stop - MAX_SEQ_SPAN:
            return TOO_OLD
        if seq in self.below:
            return DUPLICATE
        # One below all the others was never counted as missing, and those above it now are.
        lowest = self.below.min() if self.below else self.start
        tally["late_seq" if seq > lowest else "missing_seq"] += max(lowest - seq - 1, seq > lowest)
        self.below.add(seq)
        return COUNTED

    def _start_run(self, seq: int) -> None:
        floor = max(seq - MAX_SEQ_SPAN, 0) // _TRIM_STEP * _TRIM_STEP
        if max(self.start, floor) < self.stop:
            self.below.add_range(max(self.start, floor), self.stop)
        if floor and self.below and self.below.min() < floor:
            self.below.remove_range(self.below.min(), floor)
        self.start = seq


class SeenSets:
    """By row number, the boots of each coin that has rebooted or sent out of order."""

    def __init__(self, tally: Counter[str]) -> None:
        self._tally = tally
        self._boots: dict[int, dict[int, _Boot]] = {}  # Each coin's latest comes last.
        self._changed: set[tuple[int, int]] = set()

    def judge(self, rows: Rows, dirty: Flags, row_of_coin: Ints, batch: Batch, fate: Bytes) -> None:
        """Record the batch's identities, and change the fate of those that are not new."""
        stalled = np.zeros(len(row_of_coin), np.bool_)
        _judge_in_order(rows, dirty, row_of_coin, batch.coin, batch.boot, batch.seq, fate, stalled)
        if not stalled.any():
            return
        events = np.flatnonzero(fate == _UNSETTLED)
        events = events[np.argsort(batch.coin[events], kind="stable")]
        for own in np.split(events, np.flatnonzero(np.diff(batch.coin[events])) + 1):
            number = int(row_of_coin[batch.coin[own[0]]])
            boots, seqs = batch.boot[own].tolist(), batch.seq[own].tolist()
            fate[own] = self._judge_coin(number, rows[number], boots, seqs)

    def _judge_coin(
        self, number: int, row: np.void, boots: list[int], seqs: list[int]
    ) -> list[int]:
        known = self._boots.setdefault(number, {})
        latest = int(row["boot"])
        seen = known.setdefault(latest, _Boot())
        seen.start, seen.stop = int(row["seq_start"]), int(row["seq_stop"])
        self._changed.add((number, latest))
        fates = []
        for boot, seq in zip(boots, seqs, strict=True):
            if boot != latest:
                latest, turn = boot, seen.turn + 1
                self._tally["reboots"] += boot not in known
                seen = known[boot] = known.pop(boot) if boot in known else _Boot()
                seen.turn = turn
                self._changed.add((number, boot))
                if len(known) > MAX_BOOTS:
                    del known[quietest := next(iter(known))]
                    self._changed.add((number, quietest))
            fates.append(seen.admit(seq, self._tally))
        row["boot"], row["seq_start"], row["seq_stop"] = latest, seen.start, seen.stop
        row["duplicates"] += fates.count(DUPLICATE)
        return fates

    def forget(self, number: int) -> None:
        self._changed.update((number, boot) for boot in self._boots.pop(number, ()))

    def take_changes(self) -> list[tuple[int, int, bytes | None]]:
        """Row number, boot and stored form of each changed set; None if it is forgotten."""
        changed, self._changed = sorted(self._changed), set()
        return [(n, boot, _encode(self._boots.get(n, {}).get(boot))) for n, boot in changed]

    def restore(self, sets: list[tuple[int, int, bytes]]) -> None:
        decoded = [(number, boot, _decode(stored)) for number, boot, stored in sets]
        for number, boot, seen in sorted(decoded, key=lambda entry: entry[2].turn):
            self._boots.setdefault(number, {})[boot] = seen


def _encode(seen: _Boot | None) -> bytes | None:
    if seen is None:
        return None
    seen.below.run_optimize()
    return _HEADER.pack(seen.turn, seen.start, seen.stop) + seen.below.serialize()


def _decode(stored: bytes) -> _Boot:
    with suppress(ValueError, IndexError, struct.error):
        turn, start, stop = _HEADER.unpack_from(stored)
        if 0 <= start <= stop and turn < MAX_FLIPS:
            return _Boot(turn, start, stop, BitMap64.deserialize(stored[_HEADER.size :]))
    raise FlipstreamError("a stored set of seq numbers is damaged; restore a backup")


@kernel
def _judge_in_order(
    rows: Rows,
    dirty: Flags,
    row_of_coin: Ints,
    coin: Ints,
    boot: Ints,
    seq: Ints,
    fate: Bytes,
    stalled: Flags,
) -> None:
    """Settle each coin's events from its row, up to the first that needs its sets."""
    for i in range(len(coin)):
        if seq[i] == NO_SEQ or fate[i] != COUNTED:
            continue
        number = row_of_coin[coin[i]]
        row = rows[number]
        dirty[number] = True
        if row.seq_stop == 0:
            row.boot, row.seq_start, row.seq_stop = boot[i], seq[i], seq[i]
        if stalled[coin[i]] or boot[i] != row.boot or not row.seq_start <= seq[i] <= row.seq_stop:
            stalled[coin[i]] = True
            fate[i] = _UNSETTLED
        elif seq[i] == row.seq_stop:
            row.seq_stop += 1
        else:
            row.duplicates += 1
            fate[i] = DUPLICATE
