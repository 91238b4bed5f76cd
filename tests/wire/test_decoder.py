import base64
import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.core.batch import Batch
from streams.core.events import MAX_SEQUENCE_FLIPS, REASONS, Event, Flips
from streams.core.spans import Spans
from streams.wire.decoder import Decoder, Records
from streams.wire.encoder import encode_events
from streams.wire.lines import split_lines
from streams.wire.mapping import Mapping
from streams.wire.rules import Rules
from streams.wire.syntax import MAX_EVENTS
from tests.support.core import counts, events, sequence

pytestmark = pytest.mark.kernels

HEAD, TAIL = Flips(1), Flips(0)
ENOUGH = 40  # Records, for the templates to come into play.


def contents(batch):
    positions = zip(batch.place.tolist(), batch.column("index").tolist(), strict=True)
    return (
        list(zip(positions, batch.events(), strict=True)),
        batch.rejects,
        sorted(batch.names.tolist()),
    )


def decode(value, key=None, **mapping):
    """One record's events and rejects, which must be the same in a crowd of its like."""
    decoder = Decoder(Mapping(**mapping))
    alone = decoder.decode(Records.keyed([key], [value]))
    crowd = decoder.decode(Records.keyed([key] * ENOUGH, [value] * ENOUGH))
    assert list(crowd.events()) == list(alone.events()) * ENOUGH
    assert [r.reason for r in crowd.rejects] == [r.reason for r in alone.rejects] * ENOUGH
    return list(alone.events()), alone.rejects


@pytest.mark.parametrize(
    ("value", "outcomes"),
    [
        (b'{"coin":"c","outcome":"H"}', HEAD),
        (b' { "outcome" : "tAiLs" ,\n "coin" : "c" }\r\n', TAIL),
        (b'{"coin":"c","outcome":1,"x":{"coin":"other","y":[1,null]}}', HEAD),
        (b'{"coin":"c","outcome":0.0}', TAIL),
        (b'{"coin":"c","outcome":false,"flips":null}', TAIL),
        (b'{"c\\u006fin":"\\u0063","outcome":"TRUE"}', HEAD),
        (b'\xef\xbb\xbf{"coin":"c","outcome":"1"}', HEAD),
        (b'\0\0\0\x001{"coin":"c","outcome":"h"}', HEAD),
        (b'{"coin":"c","flips":"HtT 10"}', sequence([1, 0, 0, 1, 0])),
        (b'{"coin":"c","bytes":"gAE="}', sequence([1, *[0] * 14, 1])),
        (b'{"tails":3,"coin":"c","heads":7.0}', counts(7, 3)),
        (b'{"coin":"c","outcome":"H","seq":-4}', HEAD),
        *(
            (b'{"coin":"c","outcome":"H","ts":%b}' % ts, HEAD)
            for ts in (b"0", b"4070908800000", b'"yesterday"', b"null", b"-1.5", b"1e999", b"{}")
        ),
    ],
)
def test_an_event_is_read_however_it_is_spelled(value, outcomes):
    assert decode(value, key=b"not the coin") == ([Event(b"c", outcomes)], [])


@pytest.mark.parametrize(
    ("value", "outcomes"),
    [
        (b'{"outcome":"H"}', HEAD),
        (b"H", HEAD),
        (b"tails\n", TAIL),
        (b'"heads"', HEAD),
        (b"true", HEAD),
        (b"0110", sequence([0, 1, 1, 0])),
    ],
)
def test_the_key_names_the_coin_of_an_event_that_does_not(value, outcomes):
    assert decode(value, key="ü".encode()) == ([Event("ü".encode(), outcomes)], [])


def test_an_integer_coin_or_boot_is_read_as_its_digits():
    as_numbers, _ = decode(b'{"coin":42,"outcome":"H","boot":-7,"seq":3}')
    as_text, _ = decode(b'{"coin":"42","outcome":"H","boot":"-7","seq":3}')
    assert as_numbers == as_text == [Event(b"42", HEAD, -7, 3)]


BAD = [
    (None, "empty"),
    (b"", "empty"),
    (b" \n", "empty"),
    (b'{"coin":"c","outc', "invalid_json"),
    (b'{\n"coin":"c",\n"outc', "invalid_json"),
    (b'{"coin":"c","outcome":"H"}}', "invalid_json"),
    (b'{"coin":"c","outcome":"H","ts":01}', "invalid_json"),
    (b'{"coin":"\\ud800","outcome":"H"}', "invalid_json"),
    (b'{"coin":"c\xff","outcome":"H"}', "invalid_utf8"),
    (b'{"coin":"c","outcome":"H","note":"\xc0\xaf"}', "invalid_utf8"),
    (b"[" * 50_000, "too_deep"),
    (b'{"coin":"c","outcome":"H","x":%b}' % (b"[" * 64 + b"]" * 64), "too_deep"),
    (b"\0\0\0\0\x01\x02c\x02H", "avro_or_protobuf"),
    (b'{"outcome":"H"}', "no_coin"),
    (b"H", "no_coin"),
    (b'{"coin":"","outcome":"H"}', "bad_coin"),
    (b'{"coin":"%b","outcome":"H"}' % (b"x" * 257), "bad_coin"),
    (b'{"coin":1.5,"outcome":"H"}', "bad_coin"),
    (b'{"coin":true,"outcome":"H"}', "bad_coin"),
    (b'{"coin":"c"}', "no_outcome"),
    (b'{"coin":"c","outcome":"H","heads":1,"tails":0}', "several_outcomes"),
    (b'{"coin":"c","outcome":-1}', "unknown_outcome"),
    (b'{"coin":"c","outcome":"pass"}', "unknown_outcome"),
    (b'{"coin":"c","outcome":"HT"}', "unknown_outcome"),
    (b'{"coin":"c","flips":"HT_1"}', "unknown_outcome"),
    (b'{"coin":"c","flips":10}', "bad_flips"),
    (b'{"coin":"c","bytes":"g!"}', "bad_bytes"),
    (b'{"coin":"c","heads":-1,"tails":1}', "bad_count"),
    (b'{"coin":"c","heads":1e30,"tails":1}', "bad_count"),
    (b'{"coin":"c","heads":1.5,"tails":1}', "bad_count"),
    (b'{"coin":"c","heads":true,"tails":1}', "bad_count"),
    (b'{"coin":"c","heads":7,"total":10}', "bad_count"),
    (b'{"coin":"c","heads":1000000000000000,"tails":1}', "too_many_flips"),
    (b'{"coin":"c","outcome":"H","boot":"","seq":1}', "bad_boot"),
    (b'{"coin":"c","outcome":"H","boot":1,"seq":-1}', "bad_seq"),
]


@pytest.mark.parametrize(("value", "reason"), BAD, ids=range(len(BAD)))
def test_a_bad_record_becomes_one_reject_with_its_bytes(value, reason):
    found, (reject,) = decode(value)
    assert (found, reject.reason, reject.value, reject.key) == ([], reason, value, None)
    assert reason in REASONS


def test_a_sequence_past_the_limit_is_rejected():
    bits = base64.b64encode(bytes(MAX_SEQUENCE_FLIPS // 8 + 1))
    batch = Decoder(Mapping()).decode(Records.keyed([b"c"], [b'{"bytes":"%b"}' % bits]))
    assert [reject.reason for reject in batch.rejects] == ["too_many_flips"]


@pytest.mark.parametrize("form", [b"[%b, %b,\n%b]", b"%b\n%b\r\n\n%b\n"])
def test_of_several_events_in_a_record_only_the_bad_one_is_rejected(form):
    bad = b'{"coin":"b","outcome":"edge"}'
    found, (reject,) = decode(form % (b'{"coin":"a","outcome":"H"}', bad, b'{"outcome":0}'), b"k")
    assert found == [Event(b"a", HEAD), Event(b"k", TAIL)]
    assert (reject.index, reject.value.strip(), reject.key) == (1, bad, b"k")


def test_an_element_that_is_too_deep_is_rejected_by_itself():
    found, (reject,) = decode(b'[{"outcome":"H"},{"x":%b}]' % (b"[" * 70 + b"]" * 70), b"k")
    assert (found, reject.reason) == ([Event(b"k", HEAD)], "too_deep")


def test_one_record_cannot_multiply_into_unbounded_rejects():
    values = [b"[%b2]" % (b"2," * count) for count in (MAX_EVENTS, 1)]
    whole, *parts = Decoder(Mapping()).decode(Records.keyed([b"k" * 80_000] * 2, values)).rejects
    assert (whole.reason, [len(part.key) for part in parts]) == ("too_many_events", [257, 257])


def test_telegrafs_batched_metrics_are_read_by_configuration():
    metrics = [{"fields": {"ok": w}, "tags": {"rig": "r"}} for w in ("PASS", "fail", "skip", "H")]
    mapping = {"coin_field": "tags.rig", "outcome_field": "fields.ok", "events_field": "metrics"}
    words = {"heads": ("pass",), "tails": ("fail",), "void": ("skip",)}

    found, rejects = decode(json.dumps({"metrics": metrics}).encode(), **mapping, **words)

    assert found == [Event(b"r", HEAD), Event(b"r", TAIL), Event(b"r", counts(0, 0))]
    assert [reject.index for reject in rejects] == [3]


def test_a_named_outcome_field_may_hold_a_string_with_void_marks():
    found, _ = decode(b'{"r":"HxT","bytes":512}', b"c", outcome_field="r", void=("x",))
    assert found == [Event(b"c", sequence([1, 0]))]


def test_counts_may_be_given_with_their_total():
    mapping = {"heads_field": "ok", "flips_field": "flips"}
    assert decode(b'{"ok":7,"flips":10}', b"c", **mapping)[0] == [Event(b"c", counts(7, 3))]
    assert decode(b'{"ok":7,"flips":6}', b"c", **mapping)[1][0].reason == "bad_count"


def test_two_coins_put_on_one_keep_their_identities_apart():
    (a, b), _ = decode(
        b'[{"coin":"a","outcome":1,"boot":1,"seq":0},{"coin":"b","outcome":1,"boot":1,"seq":0}]',
        coin="all",
    )
    assert (a.coin, b.coin) == (b"all", b"all")
    assert a.boot != b.boot


def test_a_seq_with_no_boot_is_logged_once(caplog):
    with caplog.at_level(logging.WARNING):
        decode(b'{"coin":"c","outcome":"H","seq":1}')
    assert len(caplog.records) == 1


@given(st.lists(events, max_size=60), st.sampled_from([{}, {"heads": ("t",), "coin_field": "x"}]))
def test_events_that_we_write_are_read_back_under_any_mapping(some, mapping):
    values = encode_events(Batch.of(some))
    assert list(Decoder(Mapping(**mapping)).decode(Records.of(Spans.of(values))).events()) == some


def test_a_known_shape_is_not_read_record_by_record(monkeypatch):
    names = ["plain", "ü", 'quo"te', "😀", 7]
    values = [json.dumps({"coin": n, "ts": 1.5e18, "outcome": True}).encode() for n in names] * 200
    decoder = Decoder(Mapping())
    decoder.decode(Records.of(Spans.of(values)))
    monkeypatch.setattr(Rules, "read", None)

    batch = decoder.decode(Records.of(Spans.of(values)))

    assert [event.coin.decode() for event in batch.events()] == list(map(str, names)) * 200


def test_the_cache_makes_room_when_the_shapes_change(monkeypatch):
    decoder = Decoder(Mapping())
    for shape in range(100):
        records = Records.of(Spans.of([b'{"coin":"c","outcome":1,"f%d":0}' % shape] * ENOUGH))
        decoder.decode(records)
    monkeypatch.setattr(Rules, "read", None)
    assert len(decoder.decode(records)) == ENOUGH


SHAPES = [
    b'{"coin":%b,"outcome":%b,"ts":%b}',
    b'{"outcome": %b, "n": {"a": [%b, null]}, "coin": %b}',
    b'{"coin":%b,"heads":%b,"tails":%b}',
    b'{"flips":%b,"boot":%b,"seq":%b}',
    b'{"bytes":%b,"coin":%b,"coin":%b}',
    b'\0\0\0\0\x01{"outcome":%b,"x":%b,"seq":%b}',
    b'[{"outcome":%b},{"outcome":%b,"coin":%b}]',
    b"%b%b%b",
]
TEACHERS = [
    SHAPES[0] % (b'"c"', b'"H"', b"1"),
    SHAPES[1] % (b'"H"', b"1", b'"c"'),
    SHAPES[2] % (b'"c"', b"1", b"1"),
    SHAPES[3] % (b'"H"', b"1", b"1"),
    SHAPES[4] % (b'"AA=="', b'"c"', b'"c"'),
    SHAPES[5] % (b'"H"', b"1", b"1"),
]
_in_strings = [b"c", b"H", b"T", b"1", b"AA==", b'\\"', b"\\", b"\\u0063", b"\\ud83d", b"\\ude00"]
_in_strings += [b"\\x", b"\n", b"\x7f", b"\xc3\xbc", b"\xc3", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
_in_strings += [b"\xe0\x80\x80", b"\xf0\x9f\x98\x80", b"x" * 7, b"y" * 250]
tokens = st.one_of(
    st.sampled_from([b'"c"', b'"H"', b'"t"', b"1", b"0", b"true", b"false", b"null", b"{}", b""]),
    st.lists(st.sampled_from(_in_strings), max_size=4).map(lambda p: b'"%b"' % b"".join(p)),
    st.text("-+0019.eE", max_size=6).map(str.encode),
    st.integers(0, 10**20).map(lambda n: b"%d" % n),
    st.binary(max_size=4),
)
shaped = st.builds(bytes.__mod__, st.sampled_from(SHAPES), st.tuples(tokens, tokens, tokens))
mutated = st.builds(
    lambda value, at, cut, new: value[:at] + new + value[at + cut :],
    shaped | st.sampled_from(TEACHERS),
    st.integers(0, 50),
    st.sampled_from([0, 1, 99]),
    st.binary(max_size=1),
)
keys = st.sampled_from([b"k", b"k", b"c", None, b"", b"\xff"])


@settings(max_examples=300)
@given(st.lists(st.tuples(keys, shaped | mutated | st.none()), min_size=1, max_size=30))
def test_the_cache_and_the_library_give_the_same_batch_for_any_bytes(pairs):
    cached, plain = Decoder(Mapping()), Decoder(Mapping(), use_templates=False)
    cached.decode(Records.keyed([b"k"] * 30, TEACHERS * 5))
    records = Records.keyed(*zip(*(pairs * ENOUGH)[:ENOUGH], strict=True))

    assert contents(cached.decode(records)) == contents(plain.decode(records))


@given(st.lists(st.sampled_from([b"a", b"\t", b"long line", b"\n", b"\r"]), max_size=30))
def test_lines_end_with_any_line_ending(pieces):
    content = b"".join(pieces)
    plain = content
    while b"\r\n" in plain:
        plain = plain.replace(b"\r\n", b"\n")
    assert split_lines(content).tolist() == plain.splitlines()
