"""`flipstream schema` tells the truth about what is read and what is published."""

import json

import pytest
from jsonschema import Draft202012Validator

from streams.wire.mapping import Mapping
from streams.wire.rules import Rules
from streams.wire.schema import schemas
from streams.wire.syntax import Unreadable
from tests.support.processes import flipstream, json_lines

EVENT, SUMMARY = (Draft202012Validator(schemas()[name]) for name in ("event", "summary"))

PROMISED = {
    "integer": "schema version flips heads tails changes recent_flips recent_heads duplicates",
    "integer null": "last_flip_at",
    "string": "coin prior",
    "number": "level safe_low safe_high",
    "null number": "alpha beta mean sd map credible_low credible_high p_fair target tolerance "
    "recent_mean repeat_rate",
}
"""Schema 1. Fields may be added; any other change here needs schema 2."""

RULES = {
    "plain": "",
    "jeffreys": 'prior = "jeffreys"',
    "mixture": 'prior = "real-coin"',
    "grid": 'prior = "grid"',
    "impossible": 'prior = "point(0)"',
    "aimless": 'target = "none"',
    "rare": "fair_range = [0, 0.03]",
}
HISTORIES = {
    "empty": {"heads": 0, "tails": 0},
    "one": {"outcome": "H"},
    "stuck": {"flips": "T" * 5000},
    "alternating": {"flips": "HT" * 5000},
    "changed": {"flips": "HTTH" * 1000 + "HHHHHHHT" * 1000},
    "fair": {"heads": 5 * 10**14, "tails": 5 * 10**14},
    "all-heads": {"heads": 10**15, "tails": 0},
}


def test_the_command_prints_two_valid_schemas():
    both = json.loads(flipstream("schema").stdout)

    assert both == {"event": EVENT.schema, "summary": SUMMARY.schema}
    for schema in both.values():
        Draft202012Validator.check_schema(schema)


def test_schema_1_keeps_its_promises():
    fields = SUMMARY.schema["properties"]

    for types, names in PROMISED.items():
        for name in names.split():
            choices = fields[name].get("anyOf", [fields[name]])
            assert sorted(choice["type"] for choice in choices) == types.split(), name
    assert sorted(fields["verdict"]["enum"]) == ["biased", "dependent", "fair", "undecided"]
    assert fields["schema"]["const"] == 1
    assert set(SUMMARY.schema["required"]) == set(fields)
    assert "additionalProperties" not in SUMMARY.schema


def test_every_way_of_publishing_gives_summaries_that_validate(processes, tmp_path):
    config, file = tmp_path / "rules.toml", tmp_path / "flips.jsonl"
    config.write_text("".join(f'[[coins]]\nmatch = "{n} *"\n{r}\n' for n, r in RULES.items()))
    events = [{"coin": f"{rule} {name}"} | h for rule in RULES for name, h in HISTORIES.items()]
    file.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    first = processes.embedded("--config", config)
    assert first.post(events).json["accepted"] == len(events)
    first.kill()
    server = processes.embedded("--config", config)

    for summaries in (
        server.get("/coins").json["coins"],
        json_lines(flipstream("show", "--json", "--url", server.url).stdout),
        json_lines(flipstream("analyze", file, "--json", "--config", config).stdout),
    ):
        assert len(summaries) == len(events)
        assert len({summary["verdict"] for summary in summaries}) == 4
        for summary in summaries:
            SUMMARY.validate(summary)
            json.dumps(summary, allow_nan=False)
    checked = json.loads(flipstream("check", 7, 3, "--json").stdout)
    SUMMARY.validate(checked)
    assert not SUMMARY.is_valid(checked | {"schema": 2})
    assert not SUMMARY.is_valid(checked | {"flips": None})


def is_read(event):
    try:
        Rules(Mapping()).read(json.dumps(event).encode(), b"key")
    except Unreadable:
        return False
    return True


@pytest.mark.parametrize(
    ("event", "is_valid"),
    [
        ({"coin": "lab-7", "outcome": "H"}, True),
        ({"coin": 7, "outcome": "tAiLs", "ts": "yesterday", "other": []}, True),
        ({"outcome": False, "boot": "9f2c", "seq": 41}, True),
        ({"outcome": 1}, True),
        ({"flips": "HTth 10"}, True),
        ({"bytes": "qg=="}, True),
        ({"heads": 7, "tails": 0}, True),
        ({"coin": "lab-7"}, False),
        ({"coin": "", "outcome": "H"}, False),
        ({"coin": "x" * 257, "outcome": "H"}, False),
        ({"outcome": "pass"}, False),
        ({"outcome": -1}, False),
        ({"outcome": "H", "flips": "H"}, False),
        ({"outcome": "H", "heads": 1}, False),
        ({"outcome": "H", "boot": 1, "seq": -1}, False),
        ({"flips": "HXT"}, False),
        ({"bytes": "not base64"}, False),
        ({"bytes": ""}, False),
        ({"heads": 7}, False),
        ({"heads": -1, "tails": 1}, False),
        ({"heads": 1.5, "tails": 1}, False),
    ],
)
def test_the_event_schema_agrees_with_the_decoder(event, is_valid):
    assert (EVENT.is_valid(event), is_read(event)) == (is_valid, is_valid)
