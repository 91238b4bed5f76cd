"""flipstream as its users run it: in processes of its own."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "streams"]


def flipstream(*arguments, stdin=b"", env=None, status=0, cwd=None):
    """Run a command to its end, and check its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=180,
        cwd=cwd,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def program(name):
    """The path of a program that is not Python's; the test is skipped without it."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def eventually(condition, seconds=120):
    """Wait until the condition gives something true. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: object

    @property
    def json(self):
        return json.loads(self.body)


class Process:
    def __init__(self, command, arguments, log_path, env):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [*command, *map(str, arguments)],
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | (env or {}),
                cwd=log_path.parent,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and would pass that on.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def port(self):
        def announced():
            assert self.popen.poll() is None, self.log
            return re.search(r"http://\S+:(\d+)", self.log)

        return int(eventually(announced)[1])

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.read(), response.headers)
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, body, headers=None, path="/flips"):
        """Post bytes as they are, and anything else as JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, data, headers)

    def is_ready(self):
        with suppress(ConnectionError):
            return self.get("/readyz").status == 200

    def ready(self):
        eventually(self.is_ready)
        return self

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        return [s for f in families for s in f.samples if s.name == f"flipstream_{name}"]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def signal(self, number):
        """To the supervisor and its child alike."""
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def wait(self):
        return self.popen.wait(120)


class Processes:
    def __init__(self, folder, command=None):
        self.folder, self._command = folder, command or COMMAND
        self.all = []

    def start(self, *arguments, env=None):
        log_path = self.folder / f"process-{len(self.all)}.log"
        self.all.append(Process(self._command, arguments, log_path, env))
        return self.all[-1]

    def embedded(self, *options, env=None):
        """A server with no broker, once it is ready. All of one test share a data folder."""
        data = self.folder / "data"
        return self.start("run", "--data", data, "--http", "127.0.0.1:0", *options, env=env).ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.all:
            process.kill()
            if "PYTEST_CURRENT_TEST" in os.environ:  # Shown if the test fails.
                print(f"--- {process.log_path.name}\n{process.log[-4000:]}")
