"""--same-side: heads is a flip that landed as it started."""

import numpy as np

from streams.core.batch import Batch
from streams.core.events import COUNTS, SEQUENCE, TAIL
from streams.core.native import Bytes


def count_same_side(batch: Batch, start: Bytes) -> None:
    """Rewrite the outcomes, given the side on which each event's first flip started.

    In a sequence, each later flip starts on the one before. Counts all share one start.
    """
    if len(batch.bits):
        sequences = batch.sequences()
        is_sequence = batch.kind == SEQUENCE
        before = np.roll(batch.bits, 1) & 1
        before[sequences.start[is_sequence]] = start[is_sequence]
        batch.bits = np.invert(batch.bits ^ (batch.bits >> 1 | before << 7), dtype=np.uint8)
        unused = (-batch.flips[is_sequence] % 8).astype(np.uint8)
        batch.bits[sequences.stop[is_sequence] - 1] &= np.uint8(0xFF) << unused
    if len(batch.heads):
        is_turned = (batch.kind == COUNTS) & (start == TAIL)
        batch.heads = np.where(is_turned, batch.flips - batch.heads, batch.heads)
    batch.kind = np.where(batch.kind < SEQUENCE, batch.kind == start, batch.kind)
