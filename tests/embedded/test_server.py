import http.client
import resource
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from streams.embedded.store import FILE_NAME
from tests.support.processes import eventually, flipstream

HEAD = {"coin": "c", "outcome": "H"}


def counts(server):
    return {s["coin"]: (s["heads"], s["tails"]) for s in server.get("/coins").json["coins"]}


def test_twenty_kills_under_load_lose_and_double_nothing(processes):
    current, sent, done = [None], [Counter() for _ in range(4)], threading.Event()

    def device(number):
        generator, seq = np.random.default_rng(number), 0
        while not done.is_set():
            events = [
                {"coin": f"c{(seq + n) % 7}", "outcome": int(side), "boot": number, "seq": seq + n}
                for n, side in enumerate(generator.integers(2, size=generator.choice([1, 300])))
            ]
            while not is_acknowledged(events):
                done.wait(0.02)
            seq += len(events)
            sent[number].update((event["coin"], event["outcome"]) for event in events)

    def is_acknowledged(events):
        with suppress(OSError, http.client.HTTPException, AssertionError):
            return current[0].post(events).status == 200

    current[0] = processes.embedded()
    threads = [threading.Thread(target=device, args=[n], daemon=True) for n in range(4)]
    for thread in threads:
        thread.start()
    for _ in range(20):
        eventually(lambda: current[0].metric("commit_seconds_count") > 5)
        current[0].kill()
        current[0] = processes.embedded()
    done.set()
    for thread in threads:
        thread.join()

    truth = sum(sent, Counter())
    assert counts(current[0]) == {f"c{n}": (truth[f"c{n}", 1], truth[f"c{n}", 0]) for n in range(7)}


def test_a_restart_keeps_every_summary_and_new_settings_need_no_replay(processes):
    server = processes.embedded()
    server.post({"coin": "c", "flips": "HHTHHTHHTH"})
    before = server.get("/coins/c").json
    assert server.stop() == 0

    server = processes.embedded()
    assert server.get("/coins/c").json == before
    server.stop()

    after = processes.embedded("--prior", "beta(10,10)").get("/coins/c").json
    assert (after["alpha"], after["beta"]) == (17, 13)
    assert after["version"] > before["version"]


def test_a_second_process_on_the_same_folder_is_refused(processes):
    server = processes.embedded()
    refused = flipstream("run", "--data", processes.folder / "data", status=1)
    assert "already using" in refused.stderr
    assert server.post(HEAD).status == 200


def test_a_full_disk_answers_503_loses_nothing_and_heals(processes):
    server = processes.embedded()
    server.post(HEAD)
    process = psutil.Process(server.popen.pid)
    room = process.rlimit(resource.RLIMIT_FSIZE)
    many = [{"coin": f"c{n}", "outcome": "T"} for n in range(5000)]

    process.rlimit(resource.RLIMIT_FSIZE, (200_000, room[1]))
    refused = server.post([HEAD, *many])

    assert (refused.status, "cannot write" in refused.json["error"]) == (503, True)
    assert counts(server) == {"c": (1, 0)}
    process.rlimit(resource.RLIMIT_FSIZE, room)
    eventually(server.is_ready)
    assert server.post(HEAD).status == 200
    server.kill()
    assert counts(processes.embedded()) == {"c": (2, 0)}


def _change_a_count(content):
    count = (123_456_789).to_bytes(8, "little")
    return content.replace(count, b"\0" + count[1:])


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: b"not a database" * 999,
        lambda content: content[:8192] + b"\xff" * 4096 + content[12288:],
        _change_a_count,
    ],
)
def test_a_damaged_database_is_reported_and_left_untouched(processes, damage):
    server = processes.embedded()
    server.post({"coin": "c", "heads": 123_456_789, "tails": 0})
    server.stop()
    path = processes.folder / "data" / FILE_NAME
    path.write_bytes(damaged := damage(path.read_bytes()))

    refused = flipstream("run", "--data", path.parent, "--http", "127.0.0.1:0", status=1)

    assert "is damaged" in refused.stderr
    assert path.read_bytes() == damaged


def test_a_database_of_a_newer_format_is_refused(processes):
    processes.embedded().stop()
    with closing(sqlite3.connect(processes.folder / "data" / FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 2")
    refused = flipstream(
        "run", "--data", processes.folder / "data", "--http", "127.0.0.1:0", status=1
    )
    assert "newer flipstream" in refused.stderr


def test_the_demo_serves_every_verdict(processes):
    demo = processes.start("demo", env={"FLIPSTREAM_HTTP": "127.0.0.1:0"}).ready()

    def verdicts():
        return {summary["verdict"] for summary in demo.get("/coins").json["coins"]}

    eventually(lambda: verdicts() >= {"fair", "biased", "dependent"})
    assert demo.stop() == 0
