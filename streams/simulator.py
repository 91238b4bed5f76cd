"""Coins that exist only as numbers."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from streams.core.batch import Batch
from streams.core.events import HEAD, TAIL
from streams.core.evidence import safe_interval, tuned_for
from streams.core.native import Bytes, Flags, Floats, Ints, kernel
from streams.core.spans import Spans
from streams.core.standards import Standard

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


def until_narrow(
    names: Spans, bias: float, flips: int, seed: int | None, width: float, standard: Standard
) -> Iterator[Batch]:
    """As `flip`, but a coin stops at the flip that makes its safe interval this narrow."""
    counts, is_done = np.zeros((names.size, 2)), np.zeros(names.size, np.bool_)
    for batch in flip(names, bias, flips, seed):
        is_wanted, coins = np.empty(len(batch), np.bool_), batch.place % names.size
        rule = *tuned_for(standard), 1 - standard.level, width
        _count_until_narrow(coins, batch.kind, counts, *rule, is_done, is_wanted)
        if is_wanted.any():
            yield batch.take(is_wanted)
        if is_done.all():
            return


@kernel
def _count_until_narrow(
    coins: Ints, kinds: Bytes, counts: Floats, a: float, b: float, risk: float, width: float,
    is_done: Flags, is_wanted: Flags,
) -> None:  # fmt: skip
    for i, coin in enumerate(coins):
        is_wanted[i] = not is_done[coin]
        if is_wanted[i]:
            counts[coin, kinds[i]] += 1
            low, high = safe_interval(counts[coin, HEAD], counts[coin, TAIL], a, b, risk)
            is_done[coin] = high - low <= width


def paced(batches: Iterable[Batch], events_per_second: float) -> Iterator[Batch]:
    began, sent = time.monotonic(), 0
    step = max(int(events_per_second / _TICKS_PER_SECOND), 1)
    for batch in batches:
        for start in range(0, len(batch), step):
            time.sleep(max(began + sent / events_per_second - time.monotonic(), 0))
            yield (part := batch.take(slice(start, start + step)))
            sent += len(part)
