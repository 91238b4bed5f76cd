"""The kernel that adds a batch's flips to rows."""

import numpy as np

from streams.core import change, dependence
from streams.core.events import COUNTS, MAX_FLIPS, SEQUENCE
from streams.core.native import Bytes, Flags, Ints, byte_at, kernel, rare_step, step
from streams.core.row import Row, Rows

# What becomes of an event.
COUNTED, DUPLICATE, TOO_OLD, TOO_MANY_FLIPS, TOO_MANY_COINS = range(5)

_DEPENDENCE_DIFFERENCE = 0.05
"""Fixed, rather than the coin's tolerance, so that a row depends on its flips alone."""


@kernel
def count(
    rows: Rows,
    dirty: Flags,
    row_of_coin: Ints,
    coin: Ints,
    kind: Bytes,
    flips: Ints,
    heads: Ints,
    bits: Bytes,
    fate: Bytes,
    now_ms: int,
) -> int:
    """Add each event whose fate is still COUNTED, and return the flips added."""
    added = bits_at = 0
    for i in range(len(coin)):
        size = 1 if kind[i] < SEQUENCE else flips[i]
        if fate[i] == COUNTED:
            number = row_of_coin[coin[i]]
            row = rows[number]
            if row.flips + size > MAX_FLIPS:
                fate[i] = TOO_MANY_FLIPS
            elif size:
                if kind[i] < SEQUENCE:
                    add_flip(row, np.int64(kind[i]))  # type: ignore[arg-type]
                elif kind[i] == COUNTS:
                    add_counts(row, size, heads[i])
                else:
                    _add_sequence(row, bits, bits_at, size)
                row.last_flip_at = max(row.last_flip_at, now_ms)
                dirty[number] = True
                added += size
        if kind[i] == SEQUENCE:
            bits_at += (size + 7) // 8
    return added


@step
def _add_totals(row: Row, flips: int, heads: int) -> None:
    row.flips += flips
    row.heads += heads
    row.recent_flips += flips
    row.recent_heads += heads


@step
def add_flip(row: Row, head: int) -> None:
    _add_totals(row, 1, head)
    dependence.count_pairs(row, head)
    if change.alarm_after_flip(row, head):
        _answer_alarm(row)


@rare_step
def _add_sequence(row: Row, bits: Bytes, start: int, flips: int) -> None:
    for i in range(flips):
        add_flip(row, byte_at(bits, start + (i >> 3)) >> (7 - (i & 7)) & 1)


@rare_step
def add_counts(row: Row, flips: int, heads: int) -> None:
    _add_totals(row, flips, heads)
    dependence.break_order(row)
    if change.alarm_after_counts(row, flips, heads):
        _answer_alarm(row)


@rare_step
def _answer_alarm(row: Row) -> None:
    """Start an empty stretch, unless dependence has voided the alarm's guarantee."""
    change.clear_charts(row)
    if dependence.is_dependent(row, _DEPENDENCE_DIFFERENCE):
        return
    row.changes += 1
    row.recent_flips = row.recent_heads = 0
    dependence.break_order(row)
    for pair in range(4):
        row.pairs[0, pair] = row.pairs[1, pair] = 0
