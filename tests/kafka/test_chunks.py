"""From a router's batch to what each shard takes as new."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.core.batch import Batch
from streams.core.errors import FlipstreamError
from streams.core.events import MAX_SEQUENCE_FLIPS, Event, Reject
from streams.core.table import Table
from streams.kafka import chunks
from streams.kafka.cluster import MAX_RECORD_BYTES
from streams.kafka.marks import Marks
from tests.support.core import events, sequence

pytestmark = pytest.mark.kernels


def envelope(*runs, shards=3, **more):
    runs = [chunks.Run("t", b"id", *run) for run in runs or [(0, 0, 0)]]
    return chunks.Envelope(b"routed", shards, 1, runs, **more)


def routed(log, windows):
    """One round of a router that reads these offsets of each partition of the log."""
    runs, flat, rejects, place = [], [], [], 0
    for partition, (start, stop) in windows.items():
        runs.append((partition, place, start))
        for record in log[partition][start:stop]:
            for index, event in enumerate(record):
                if event:
                    flat.append((event, place, index))
                else:
                    rejects.append(Reject(place, index, "empty", "", None, None))
            place += 1
    batch = Batch.of([e for e, _, _ in flat], [p for _, p, _ in flat])
    batch.index, batch.rejects = np.array([i for _, _, i in flat], np.int64), rejects
    return chunks.split(batch, envelope(*runs))


records = st.lists(events | st.none(), max_size=3)


@given(st.lists(st.lists(records, max_size=8), min_size=2, max_size=2), st.data())
def test_a_shard_takes_each_event_and_reject_once_however_routers_repeat_themselves(log, data):
    marks, reached, taken = [Marks([]) for _ in range(3)], [0, 0], []
    for is_last in (False, False, False, True):
        windows = {}
        for partition, own in enumerate(log):
            start = data.draw(st.integers(0, reached[partition]))
            windows[partition] = (
                start,
                len(own) if is_last else data.draw(st.integers(start, len(own))),
            )
            reached[partition] = max(reached[partition], windows[partition][1])
        for shard, values in routed(log, windows).items():
            for value in values:
                batch, sent_with = chunks.decode(value)
                marks[shard] = Marks(marks[shard].stored())
                new = marks[shard].unseen(batch, sent_with)
                found = [*zip(new.place, new.column("index"), new.events(), strict=True)]
                for place, index, event in found + [(r.place, r.index, None) for r in new.rejects]:
                    run = sent_with.run_at(place)
                    taken.append((run.partition, run.offset_at(place), index, event))

    assert sorted(taken, key=lambda entry: entry[:3]) == [
        (partition, offset, index, event)
        for partition, own in enumerate(log)
        for offset, record in enumerate(own)
        for index, event in enumerate(record)
    ]


def test_a_record_too_large_for_one_chunk_is_taken_once_though_it_was_sent_in_part_before():
    long = sequence(np.ones(MAX_SEQUENCE_FLIPS))
    log = [[[Event(b"c" * 256, long, 1, seq) for seq in range(3)]]]
    ((_, values),) = routed(log, {0: (0, 1)}).items()
    marks = Marks([])

    taken = [marks.unseen(*chunks.decode(value)).seq.tolist() for value in values[:2] + values]

    assert taken == [[0], [1], [], [], [2]]
    assert max(map(len, values)) < MAX_RECORD_BYTES


def test_a_reject_too_long_for_a_record_is_cut_and_flagged():
    batch = Batch.of([])
    batch.rejects = [
        Reject(n, 0, "empty", "", b"k" * size, b"v" * size)
        for n, size in enumerate([9, 10**6, 400_000])
    ]

    (values,) = chunks.split(batch, envelope()).values()

    assert [r.is_cut for value in values for r in chunks.decode(value)[0].rejects] == [
        False,
        True,
        False,
    ]
    assert max(map(len, values)) < MAX_RECORD_BYTES


def test_a_seal_makes_all_before_it_seen():
    marks, batch = Marks([]), Batch.of([Event(b"c", sequence([1]))] * 4)
    marks.unseen(Batch.of([]), envelope((0, 0, 3), seals=True))
    assert marks.unseen(batch, envelope()).place.tolist() == [3]


def test_a_chunk_of_a_newer_format_is_refused():
    with pytest.raises(FlipstreamError, match="upgrade"):
        chunks.decode(b"\2" + chunks.encode(Batch.of([]), envelope())[1:])


@given(
    st.lists(events, min_size=1, max_size=5), st.integers(0, 400), st.binary(min_size=1, max_size=2)
)
def test_a_damaged_chunk_is_refused_or_is_safe_to_count(some, at, damage):
    value = chunks.encode(Batch.of(some), envelope())
    try:
        batch, _ = chunks.decode(value[:at] + damage + value[at + len(damage) :])
    except FlipstreamError:
        return
    assert Table(10).apply(batch, now_ms=1).flips >= 0
