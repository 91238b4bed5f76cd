import os
import subprocess

import pytest

from tests.support.processes import COMMAND, eventually, flipstream, json_lines


def counts(server):
    return {s["coin"]: (s["heads"], s["flips"]) for s in server.get("/coins").json["coins"]}


def timeless(summaries):
    return {s["coin"]: s | {"version": None, "last_flip_at": None} for s in summaries}


def test_send_and_analyze_give_the_same_summaries(processes, tmp_path):
    (tmp_path / "long.txt").write_text("HHTHTTT\n" * 30_001)
    (tmp_path / "table.csv").write_text("coin,flips\n" + "a,HT\nb,H\n" * 1000)
    paths, server = [tmp_path / "long.txt", tmp_path / "table.csv"], processes.embedded()

    sent = flipstream("send", *paths, "--url", server.url, "--json")

    assert json_lines(sent.stdout)[0]["flips"] == 213_007
    analyzed = json_lines(flipstream("analyze", *paths, "--json").stdout)
    assert timeless(server.get("/coins").json["coins"]) == timeless(analyzed)


def test_nothing_is_sent_if_any_file_is_bad(processes, tmp_path):
    (tmp_path / "good.txt").write_text("HT\n")
    (tmp_path / "bad.txt").write_text("HT\nHT\nH?\n")
    server = processes.embedded()

    done = flipstream("send", "good.txt", "bad.txt", "--url", server.url, status=1, cwd=tmp_path)

    assert "bad.txt, line 3" in done.stderr
    assert counts(server) == {}


@pytest.mark.parametrize(
    ("first", "second", "flips"),
    [
        (b'{"outcome": "H"}\n', b'{"outcome": "T"}\n', 1),
        (b"H\n", b"T\n", 1),
        (b"time,outcome\r\n1,H\r\n", b"2,T\r\n", 1),
        (b"heads tails\n1 0\n", b"0 1\n", 1),
        (b"H" * 200, b"T\n", 200),
    ],
    ids=["json", "text", "table", "counts", "endless line"],
)
def test_a_slow_pipe_is_sent_as_it_speaks(processes, first, second, flips):
    server = processes.embedded()
    command = [*COMMAND, "send", "-", "--url", server.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as sender:
        sender.stdin.write(first)
        eventually(lambda: counts(server) == {"stdin": (flips, flips)})
        sender.stdin.write(second)
    assert sender.returncode == 0
    assert counts(server) == {"stdin": (flips, flips + 1)}


@pytest.fixture
def device():
    """The end of a pseudo-terminal that a device writes to, and the path of the other."""
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as line:
        yield line, os.ttyname(theirs)
    os.close(theirs)


@pytest.mark.parametrize(
    ("half", "head", "tail"),
    [
        (b'come": "H"}', b'{"coin": "a", "outcome": "H"}', b'{"coin": "a", "outcome": "T"}'),
        (b"10", b"heads", b"tails"),
    ],
    ids=["json", "text"],
)
def test_a_serial_line_may_start_mid_line_and_reboot(processes, device, half, head, tail):
    (line, path), server = device, processes.embedded()
    sender = processes.start("send", path, "--baud", 115200, "--coin", "a", "--url", server.url)
    eventually(lambda: "listening" in sender.log)

    line.write(b"\r\n".join([half, b"Coin flips v2", head, b""]))
    eventually(lambda: counts(server) == {"a": (1, 1)})
    line.write(b"\r\n".join([head[:3] + b"\xff\0rst:0x1 (POWERON)", tail, head, b""]))
    eventually(lambda: counts(server) == {"a": (2, 3)})
    line.close()

    assert sender.wait() == 1
    assert "skipped 3 bad rows" in sender.log
    assert "disconnected" in sender.log


def test_a_serial_line_is_heard_throughout_an_outage(processes, device):
    (line, path), server = device, processes.embedded()
    port, event = server.port, b'{"coin": "a", "outcome": "H"}\n'
    sender = processes.start("send", path, "--baud", 115200, "--url", server.url)
    eventually(lambda: "listening" in sender.log)
    line.write(event)
    eventually(lambda: counts(server))

    server.kill()
    for _ in range(10_000):  # Far more than a terminal holds.
        line.write(event)
    server = processes.embedded("--http", f"127.0.0.1:{port}")

    eventually(lambda: counts(server) == {"a": (10_001, 10_001)})
    assert "trying until it is back" in sender.log


def test_stopping_is_the_normal_end_of_a_serial_line(processes, device):
    sender = processes.start("send", device[1], "--baud", 9600, "--url", processes.embedded().url)
    eventually(lambda: "listening" in sender.log)
    assert sender.stop() == 0
    assert "Sent 0 flips" in sender.log


def test_a_serial_device_needs_its_speed(device):
    done = flipstream("send", device[1], "--url", "http://127.0.0.1:1", status=2)
    assert "--baud" in done.stderr
