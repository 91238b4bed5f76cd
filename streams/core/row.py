"""What is kept for one coin. These bytes are also its stored form."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.core.events import MAX_FLIPS

ROW_FORMAT = 1

ROW = np.dtype(
    [
        # Zero in the row of a retired coin, which is never stored.
        ("format", "<u2"),
        # How many of the flips in `history` are real, and in an unbroken order.
        ("history_size", "<u2"),
        # The change detector's open blocks, for every size but the first.
        ("block_flips", "<u2", 7),
        ("block_heads", "<u2", 7),
        ("heads", "<i8"),
        ("flips", "<i8"),
        # The current stretch: all flips since the last change.
        ("recent_heads", "<i8"),
        ("recent_flips", "<i8"),
        # The latest 64 flips, the newest in the lowest bit.
        ("history", "<u8"),
        ("last_flip_at", "<i8"),
        # At distances 1 and 64, the stretch's counts of TT, TH, HT and HH.
        ("pairs", "<i8", (2, 4)),
        # For each block size, the chart that looks for more heads and the one for fewer.
        ("charts", "<f8", (8, 2)),
        ("changes", "<i8"),
        ("version", "<i8"),
        ("duplicates", "<i8"),
        # The latest boot, and its highest unbroken run of seq: empty if none was seen.
        ("boot", "<i8"),
        ("seq_start", "<i8"),
        ("seq_stop", "<i8"),
    ],
    align=True,
)

Rows = NDArray[np.void]
Row = Any
"""One item of `Rows`, inside a kernel."""


def are_possible(rows: Rows) -> bool:
    """Whether flips could have led to these counts."""
    chains = (
        ("recent_heads", "heads", "flips"),
        ("recent_heads", "recent_flips", "flips"),
        ("seq_start", "seq_stop"),
    )
    is_in_order = all((rows[a] <= rows[b]).all() for chain in chains for a, b in pairwise(chain))
    lowest = min(rows[name].min(initial=0) for name in ("recent_heads", "seq_start", "version"))
    highest = max(rows[name].max(initial=0) for name in ("flips", "version"))
    return bool(is_in_order and lowest == 0 and highest <= MAX_FLIPS)


def copy_rows(rows: Rows, numbers: NDArray[np.int64]) -> Rows:
    """`rows[numbers]`, moving each row whole rather than field by field."""
    return opaque(rows)[numbers].view(rows.dtype)


def opaque(rows: Rows) -> Rows:
    """The same memory, with each row as plain bytes."""
    return rows.view(f"V{rows.itemsize}")
