"""Binary files: one bit in each byte, or eight."""

from collections.abc import Iterator

import numpy as np

from streams.core.batch import Batch
from streams.core.events import SEQUENCE, Event, Flips
from streams.files.source import Source

_EVENT_BYTES = 1 << 13
"""So that an event fits in any record or request, even when written as letters."""


def sequence_batch(coin: bytes, bits: bytes, flips: int, place: int) -> Batch:
    """A run of packed flips, of any length."""
    pieces = (
        Flips(SEQUENCE, min(flips - 8 * at, 8 * _EVENT_BYTES), 0, bits[at : at + _EVENT_BYTES])
        for at in range(0, len(bits), _EVENT_BYTES)
    )
    events = [Event(coin, piece) for piece in pieces]
    batch = Batch.of(events, [place] * len(events))
    batch.index = np.arange(len(events))
    return batch


def read_packed(source: Source, coin: bytes) -> Iterator[Batch]:
    for place, chunk in enumerate(source.chunks(), start=1):
        yield sequence_batch(coin, chunk, 8 * len(chunk), place)


def read_bits(source: Source, coin: bytes) -> Iterator[Batch]:
    done = 0
    for place, chunk in enumerate(source.chunks(), start=1):
        values = np.frombuffer(chunk, np.uint8)
        if values.max() > 1:
            at = int((values > 1).argmax())
            raise source.error(
                f"byte {done + at + 1} is {values[at]}, not 0 or 1; "
                "if each byte holds eight flips, use --format packed"
            )
        done += len(chunk)
        yield sequence_batch(coin, np.packbits(values).tobytes(), len(chunk), place)
