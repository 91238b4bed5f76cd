"""JSON, plain text, bits and gzip."""

import gzip
import json
import textwrap
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.core.errors import FlipstreamError
from streams.files import read_files, summarize_files
from streams.settings import Settings

pytestmark = pytest.mark.kernels

EVENTS = [{"coin": "a", "outcome": "H"}, {"coin": 'b"]}', "flips": "TT"}]
LINES = "".join(f"{json.dumps(event)}\n" for event in EVENTS)
letters = st.text("HT", min_size=1, max_size=300)


def small_blocks(size):
    return patch("streams.files.source.BLOCK_BYTES", size)


@pytest.mark.parametrize(
    "saved",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\r\n \r\n"),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "".join(json.dumps(event, indent=2) for event in EVENTS),
        "".join(f"{json.dumps([event])}\n" for event in EVENTS),
        gzip.compress(LINES.encode()),
    ],
)
@pytest.mark.parametrize("name", ["a.json", "a.log"])
def test_json_reads_the_same_however_it_is_laid_out(files, saved, name):
    assert files.read(saved, name) == {"a": "H", 'b"]}': "TT"}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('{"outcome": 1}\n', {}, {"a": "H"}),
        ("[1, 0, true]", {}, {"a": "HTH"}),
        ('{"Coin": "x", "Result": "T"}', {}, {"x": "T"}),
        ('{"r": {"v": "up"}}', {"outcome_field": "r.v", "heads": ("up",)}, {"a": "H"}),
        ('{\n"all": [{"coin": "x", "outcome": 1}]}', {"events_field": "all"}, {"x": "H"}),
        ('{"s": "T", "flips": "TTH"}\n{"s": 1, "outcome": 1}', {"same_side": "s"}, {"a": "HHTH"}),
    ],
)
def test_what_json_may_hold(files, content, options, expected):
    assert files.read(content, "a.json", **options) == expected


@pytest.mark.parametrize(
    "saved",
    [
        "HTTH",
        "  10\n\n  01 \r\n",
        "h t\tt h",
        "Heads\nTails\ntails HEADS\n",
        "H, T, T, H\n",
        '"H"\n"T"\n"T"\n"H"\n',
        "1.0\n0.0\n0.000000e+00\n1\n",
        "Results\nHT\nTH\n",
        b"\1\0\0\1",
    ],
)
def test_plain_outcomes_read_the_same_however_they_are_typed(files, saved):
    assert files.read(saved, "a.txt") == {"a": "HTTH"}


def test_words_replace_the_letters_that_they_are_made_of(files):
    assert files.read("11 0 11\n", "a.txt", heads=("11",), void=("1",)) == {"a": "HTH"}
    assert files.read("face up\nT\n", "a.txt", heads=("face up",)) == {"a": "HT"}
    assert files.read("1 -1\n-1 1\n", "a.txt", tails=("-1",)) == {"a": "HTTH"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "1\n1\n-1\n", ["line 3", '"-1"', "--tails"]),
        ("a.txt", "1 -1 1 1\n-1 1 1 1\n", ["line 1", '"-1"', "--tails"]),
        ("a.txt", "HTHX\nHT\nHT\n", ["line 1", "HTHX"]),
        ("a.txt", "HT" * 100 + "X" + "HT" * 100, ["line 1", '"X"']),
        ("a.txt", "It was a dark and stormy night.\n", ["line 1"]),
        ("a.txt", "Coin flips\nH T\nT T\n", ["line 1"]),
        ("a.txt", "1 H\n10 T\n", ["--outcome-field"]),
        ("a.jsonl", LINES + '{"outcome": "H"}\n', ["line 3", "--coin-field"]),
        ("a.jsonl", LINES + '{"coin": "a", "outc', ["line 3", "not valid JSON"]),
        ("a.jsonl", LINES + "101\n", ["line 3"]),
        ("a.json", json.dumps(EVENTS)[:-1], ["never closed"]),
        ("a.json", json.dumps([*EVENTS, {"coin": "c"}], indent=1), ["line 10", "--outcome-field"]),
        ("a.json", "[" * 100 + "]" * 100, ["a.json"]),
        ("a.bin", bytes(range(256)), ["--format packed"]),
        ("a.bin", bytes(100_000) + b"\2", ["byte 100001 is 2", "--format packed"]),
        ("a.txt.gz", gzip.compress(b"HT" * 1000)[:-6], ["not a whole gzip"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_is_understood_only_in_part_is_refused(files, name, content, expected):
    refusal = files.refusal(content, name)
    assert refusal.startswith(name)
    assert [part for part in expected if part not in refusal] == [], refusal


def test_a_skipped_line_of_text_gives_no_flips_at_all(files):
    assert files.read("HT\nboot 1 ok\nTT\n", "a.txt", skip_bad=True) == {"a": "HTTT"}


def test_packed_bits_may_begin_like_gzip(files):
    assert files.read(b"\x1f\x8b\x08", "a.bin", format="packed") == {
        "a": "TTTHHHHHHTTTHTHHTTTTHTTT"
    }


def test_a_line_past_the_limit_is_refused(files, monkeypatch):
    monkeypatch.setattr("streams.files.source.MAX_LINE_BYTES", 1000)
    assert "line 3: it is longer" in files.refusal(LINES + "x" * 2000, "a.jsonl")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FlipstreamError, match=r"cannot read .*gone\.csv: No such file"):
        list(read_files([tmp_path / "gone.csv"], Settings()))


def test_files_of_one_name_stay_apart(files):
    paths = [files.write("H", "same.txt"), files.write("T", "same.csv"), files.write("T", "b.txt")]
    coins = [summary.coin for summary in summarize_files(paths, Settings()).each()]
    assert coins == [str(paths[0]), str(paths[1]), "b"]


@given(letters, st.integers(1, 400), st.booleans(), st.integers(1, 100))
def test_text_does_not_depend_on_wrapping_or_blocks(files, flips, width, as_words, block):
    text = flips.replace("H", "heads ").replace("T", "tails ") if as_words else flips
    lines = textwrap.wrap(text, width, break_long_words=not as_words)
    with small_blocks(block):
        assert files.read("\r\n".join(lines), "a.txt", format="text") == {"a": flips}


@given(letters, st.sampled_from([None, 1]), st.integers(1, 100))
def test_an_array_does_not_depend_on_blocks(files, flips, indent, block):
    events = [{"outcome": flip, "note": ['\\"]', {}]} for flip in flips[:20]]
    with small_blocks(block), patch("streams.files.formats._HEAD_BYTES", 120):
        assert files.read(json.dumps(events, indent=indent), "a.json") == {"a": flips[:20]}


@given(st.lists(st.tuples(st.sampled_from("HT"), letters), min_size=1, max_size=5))
def test_each_flip_of_a_string_starts_on_the_one_before(files, rows):
    table = "start,flips\n" + "".join(f"{start},{flips}\n" for start, flips in rows)
    same = "".join("TH"[a == b] for start, flips in rows for a, b in pairwise(start + flips))
    assert files.read(table, same_side="start") == {"data": same}


@given(st.lists(st.sampled_from([*'[]{}",;\\ \n\r\0H1é', "coin", "outcome", "heads"]), max_size=25))
def test_any_file_gives_flips_or_a_message(files, pieces):
    try:
        result = files.read("".join(pieces), "any")
    except FlipstreamError as error:
        result = "any" in str(error)
    assert result
