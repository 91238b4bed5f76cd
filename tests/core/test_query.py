import fnmatch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.core import query
from streams.core.batch import Batch
from streams.core.events import Event
from tests.support.core import counts, new_ledger

pytestmark = pytest.mark.kernels

names = st.text("abAü/", min_size=1, max_size=5)


def fleet(coins):
    ledger = new_ledger()
    ledger.apply(Batch.of([Event(c.encode(), counts(*n)) for c, n in coins.items()]), now_ms=1)
    return ledger.checkpoint(now_ms=2).summaries


@given(
    st.dictionaries(names, st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=30),
    st.sampled_from(["coin", "-coin", "flips", "-mean"]),
    st.integers(1, 7),
)
def test_the_pages_together_are_the_sorted_fleet(coins, sort, limit):
    summaries, listed, cursor = fleet(coins), [], None
    while not listed or cursor:
        numbers, cursor = query.page(summaries, summaries.are_present(), sort, cursor, limit, 3)
        listed.append(list(summaries.take(numbers).each()))

    def rank(summary):
        return getattr(summary, sort.lstrip("-")), summary.coin

    assert [s for page in listed for s in page] == sorted(
        summaries.each(), key=rank, reverse=sort[0] == "-"
    )
    assert all(len(page) == limit for page in listed[:-1])


@given(st.sets(names, max_size=20), st.text("abAü*", min_size=1, max_size=5))
def test_a_name_is_matched_in_part_or_as_a_pattern(coins, text):
    summaries = fleet(dict.fromkeys(coins, (1, 1)))
    pattern = text.lower() if "*" in text else f"*{text.lower()}*"

    found = summaries.take(query.Filter(text).passes(summaries, 3)).each()

    assert {s.coin for s in found} == {c for c in coins if fnmatch.fnmatchcase(c.lower(), pattern)}


def test_silence_is_judged_by_the_time_of_arrival():
    summaries = fleet({"a": (1, 1), "never-flipped": (0, 0)})
    assert not summaries.are_silent(now_ms=300_001).any()
    assert np.flatnonzero(summaries.are_silent(now_ms=300_002)).tolist() == [0]
