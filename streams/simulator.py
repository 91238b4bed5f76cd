"""Coins that exist only as numbers."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from streams.core.batch import Batch
from streams.core.spans import Spans

_EVENTS_AT_A_TIME = 100_000
_TICKS_PER_SECOND = 20


def coin_names(count: int) -> Spans:
    return Spans.of([b"coin-%0*d" % (len(str(count)), n) for n in range(1, count + 1)])


def flip(names: Spans, bias: float, flips: int, seed: int | None) -> Iterator[Batch]:
    """Each coin `flips` times, taking turns."""
    generator, total = np.random.default_rng(seed), flips * names.size
    for start in range(0, total, _EVENTS_AT_A_TIME):
        places = np.arange(start, min(start + _EVENTS_AT_A_TIME, total))
        is_head = generator.random(len(places)) < bias
        yield Batch(names, places % names.size, is_head.astype(np.uint8), places).take(slice(None))


def paced(batches: Iterable[Batch], events_per_second: float) -> Iterator[Batch]:
    began, sent = time.monotonic(), 0
    step = max(int(events_per_second / _TICKS_PER_SECOND), 1)
    for batch in batches:
        for start in range(0, len(batch), step):
            time.sleep(max(began + sent / events_per_second - time.monotonic(), 0))
            yield (part := batch.take(slice(start, start + step)))
            sent += len(part)
