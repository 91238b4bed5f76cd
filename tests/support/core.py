"""The real core, with no server: events in, summaries out."""

import numpy as np
from hypothesis import strategies as st

from streams.core.batch import Batch
from streams.core.events import COUNTS, NO_SEQ, SEQUENCE, Event, Flips
from streams.core.ledger import Ledger
from streams.core.standards import Standard, Standards


def sequence(outcomes):
    outcomes = np.asarray(outcomes, np.uint8)
    return Flips(SEQUENCE, len(outcomes), 0, np.packbits(outcomes).tobytes())


def counts(heads, tails):
    return Flips(COUNTS, heads + tails, heads)


def new_ledger(max_coins=10**6, **standard):
    return Ledger(Standards(Standard(**standard)), max_coins)


def publish(ledger, now_ms=2):
    checkpoint = ledger.checkpoint(now_ms)
    ledger.confirm(checkpoint)
    return {summary.coin: summary for summary in checkpoint.summaries.each()}


def summaries_of(events, **standard):
    ledger = new_ledger(**standard)
    ledger.apply(Batch.of(events), now_ms=1)
    return publish(ledger)


def summary_of(*outcomes, **standard):
    """Of one coin, given each of these as an event."""
    return summaries_of([Event(b"c", each) for each in outcomes], **standard)["c"]


def digits_of_e(count):
    """The first binary digits of e, from its series."""
    term, total, n = 1 << count + 64, 0, 0
    while term:
        n += 1
        total, term = total + term, term // n
    return np.frombuffer(f"{total:b}"[:count].encode(), np.uint8) - ord("0")


def sticky(count, repeat_rate, seed):
    return np.cumsum(np.random.default_rng(seed).random(count) > repeat_rate) % 2


_runs = st.lists(st.tuples(st.integers(0, 1), st.integers(1, 60)), min_size=1, max_size=6)
outcomes = st.one_of(
    st.sampled_from([Flips(0), Flips(1)]),
    _runs.map(lambda runs: sequence([side for side, size in runs for _ in range(size)])),
    st.builds(counts, st.integers(0, 50_000), st.integers(0, 50_000)),
)
identities = st.just((0, NO_SEQ)) | st.tuples(st.integers(-1, 1), st.integers(0, 12))
events = st.builds(
    lambda coin, flips, identity: Event(coin, flips, *identity),
    st.sampled_from([b"a", b"b", "ü".encode(), b"long" * 60]),
    outcomes,
    identities,
)
