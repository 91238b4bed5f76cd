import threading

import pytest

from tests.formats.test_formats import SAMPLES
from tests.support.kafka import App, event
from tests.support.processes import eventually, flipstream

COINS = [f"c{number}" for number in range(20)]
BAD = event("c0", outcome="pass")


def round_of(seq):
    return [event(coin, outcome="H", boot=1, seq=seq) for coin in COINS]


def heads(count):
    return dict.fromkeys(COINS, (count, 0))


def counts(server):
    return {s["coin"]: (s["heads"], s["tails"]) for s in server.get("/coins").json["coins"]}


def refusal(*arguments, status=1):
    return flipstream("restore", *arguments, status=status).stderr


@pytest.fixture
def file(tmp_path):
    return tmp_path / "coins.backup"


def test_a_backup_taken_under_load_is_restored_over_a_later_state(app, file):
    app.create(app.input, 3)
    worker, done, sent = app.worker("--shards", 3).ready(), threading.Event(), [0]

    def keep_sending():
        producer = app.producer()
        while not done.wait(0.02):
            for value in (*(event(coin, outcome="H") for coin in COINS), BAD):
                producer.produce(app.input, value)
            producer.flush()
            sent[0] += 1

    (sender := threading.Thread(target=keep_sending, daemon=True)).start()
    eventually(app.read)
    assert "cannot move" in flipstream("backup", file, *app.options).stdout
    done.set()
    sender.join()
    app.produce([event("later", outcome="T")])
    app.reaches(heads(sent[0]) | {"later": (0, 1)})
    assert "stop them all" in refusal(file, *app.options, "--overwrite")
    worker.stop()
    assert "--overwrite" in refusal(file, *app.options)
    assert "cannot move" in refusal(file, *app.options, "--overwrite", "--shards", 5)

    flipstream("restore", file, *app.options, "--overwrite")

    eventually(lambda: "later" not in app.read())
    app.worker()
    eventually(lambda: "later" in app.read() and len(app.rejects()) >= sent[0])
    flipstream("rejects", "replay", "--tails", "pass", *app.options)
    eventually(lambda: app.counts() == heads(sent[0]) | {"c0": (sent[0], sent[0]), "later": (0, 1)})
    assert len(app.rejects()) == sent[0]


def test_state_moves_from_embedded_to_kafka_to_other_shards_and_back(app, file, tmp_path):
    data, server = app.processes.folder / "data", app.processes.embedded()
    server.post(b"\n".join([*round_of(5), *round_of(0), BAD]))
    flipstream("backup", file, "--data", data)
    assert "cannot move" in refusal(file, *app.options, "--start", "earliest")
    server.stop()
    flipstream("backup", file, "--data", data)
    app.create(app.input, 2)
    app.produce([event("before the start", outcome="H")])

    assert "--start" in refusal(file, *app.options, status=2)
    flipstream("restore", file, *app.options, "--shards", 2, "--start", "latest")
    app.produce([*round_of(0), *round_of(1), event("c0", outcome="T")])
    worker = app.worker()
    app.reaches(heads(3) | {"c0": (3, 1)})
    worker.stop()

    app.produce(round_of(2))
    flipstream("backup", file, *app.options)
    assert "left behind" in refusal(file, "--data", data, "--overwrite")
    flipstream("restore", file, *app.options, "--shards", 5, "--overwrite")
    worker = app.worker()
    app.reaches(heads(4) | {"c0": (4, 1)})
    assert worker.metric("shards_owned") == 5
    worker.stop()

    flipstream("backup", file, *app.options)
    assert "--overwrite" in refusal(file, "--data", data)
    flipstream("restore", file, "--data", data, "--overwrite")
    server = app.processes.embedded()
    server.post(b"\n".join(round_of(0)))
    flipstream("rejects", "replay", "--tails", "pass", "--url", server.url)
    assert counts(server) == heads(4) | {"c0": (4, 2)}
    assert server.get("/coins/c1").json["version"] > app.summaries["c1"]["version"]


def test_state_moves_to_another_input_at_stated_offsets(app, file):
    app.create(app.input, 1)
    app.produce(round_of(0))
    worker = app.worker("--shards", 2)
    app.reaches(heads(1))
    worker.stop()
    flipstream("backup", file, *app.options)
    other = App(app.address, f"{app.id}-2", app.processes)
    other.create(other.input, 1)
    other.produce([event(coin, outcome="H") for coin in COINS] * 3)

    assert "every partition" in refusal(file, *other.options, "--start", "1:0", status=2)
    flipstream("restore", file, *other.options, "--start", "0:20")
    other.delete_groups()

    other.worker()
    other.reaches(heads(3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "cut off or damaged"),
        (lambda content: content[:30], "cut off or damaged"),
        (lambda content: content[:60] + bytes([content[60] ^ 1]) + content[61:], "damaged"),
        (lambda content: content.replace(b"backup\n\1", b"backup\n\2"), "newer flipstream"),
        (lambda content: b"coin,outcome\n", "not a flipstream backup"),
    ],
)
def test_a_damaged_backup_is_refused_before_anything_changes(file, tmp_path, damage, message):
    flipstream("restore", SAMPLES / "coins.backup", "--data", tmp_path / "data")
    before = (tmp_path / "data" / "flipstream.db").read_bytes()
    file.write_bytes(damage((SAMPLES / "coins.backup").read_bytes()))

    assert message in refusal(file, "--data", tmp_path / "data", "--overwrite")
    assert (tmp_path / "data" / "flipstream.db").read_bytes() == before
