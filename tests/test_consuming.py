"""The examples in docs/consuming.md, against a topic with everything that can trip a reader."""

import json
import os
import signal
import subprocess
import sys
import uuid

import pytest
from jsonschema import Draft202012Validator

from tests.support.kafka import App, event
from tests.support.manual import example
from tests.support.processes import Processes, eventually, flipstream, json_lines, program

pytestmark = pytest.mark.server

TRUTH = {"lab-7": (3, 1), "münze 2": (0, 2), "repaired": (1, 0)}


@pytest.fixture(scope="module")
def history(broker, tmp_path_factory):
    """Older summaries, a kill, a reset, a tombstone and an aborted transaction."""
    with Processes(tmp_path_factory.mktemp("consuming")) as processes:
        app = App(broker.address, f"t{uuid.uuid4().hex[:8]}", processes)
        first = app.worker("--shards", 2).ready()
        app.produce([event(coin, flips="HT") for coin in ("lab-7", "repaired", "retired")])
        app.reaches(dict.fromkeys(("lab-7", "repaired", "retired"), (1, 1)))
        first.kill()
        second = app.worker()
        flipstream("reset", "repaired", *app.options)
        flipstream("retire", "retired", *app.options)
        eventually(lambda: app.counts() == {"lab-7": (1, 1), "repaired": (0, 0)})
        app.produce([event("lab-7", flips="HH"), event("münze 2", flips="TT")])
        app.produce([event("repaired", outcome="H")])
        app.reaches(TRUTH)
        assert second.stop() == 0

    crashing = app.producer(transactional_id=f"{app.id}-crash")
    crashing.init_transactions()
    crashing.begin_transaction()
    never = json.dumps(app.summaries["lab-7"] | {"heads": 999})
    crashing.produce(app.topic("summaries"), never, "lab-7", partition=app.partitions["lab-7"])
    crashing.flush()
    crashing.abort_transaction()
    return app


def kcat_example(app, heading):
    script = example("consuming.md", heading, "sh").replace("kcat", program("kcat"))
    script = script.replace("127.0.0.1:9092", app.address)
    return ["bash", "-o", "pipefail", "-c", script.replace("flipstream-", f"{app.id}-")]


def printed(command):
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120)
    return sorted(json_lines(done.stdout.decode()), key=lambda summary: summary["coin"])


def test_the_python_example_prints_the_latest_of_each_coin(history):
    script = example("consuming.md", "The latest of each coin, in Python", "python")

    found = printed([sys.executable, "-c", script, history.address, history.topic("summaries")])

    assert found == [history.summaries[coin] for coin in TRUTH]


def test_the_kcat_example_prints_the_latest_of_each_coin(history):
    found = printed(kcat_example(history, "The latest of each coin, with kcat"))

    assert found == [history.summaries[coin] for coin in TRUTH]


def test_following_with_kcat_shows_every_committed_record(history, tmp_path):
    records, output = history.records(history.topic("summaries")), tmp_path / "output"
    expected = [b"%s %s" % (record.key(), record.value() or b"NULL") for record in records]

    with output.open("wb") as file:
        command = kcat_example(history, "Following changes with kcat")
        following = subprocess.Popen(command, stdout=file, start_new_session=True)
    try:
        eventually(lambda: output.read_bytes().count(b"\n") >= len(expected))
    finally:
        os.killpg(following.pid, signal.SIGKILL)
        following.wait()

    assert sorted(output.read_bytes().splitlines()) == sorted(expected)
    assert b"retired NULL" in expected


def test_every_summary_in_the_topic_validates(history):
    validator = Draft202012Validator(json.loads(flipstream("schema", "summary").stdout))
    values = [record.value() for record in history.records(history.topic("summaries"))]

    summaries = [json.loads(value) for value in values if value]

    assert len(summaries) >= 7
    for summary in summaries:
        validator.validate(summary)
