import subprocess
import sys

import pytest

from streams.cli import main
from tests.support.processes import COMMAND, flipstream


def test_help_imports_nothing_heavy():
    code = "import sys, streams.cli; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "faust", "aiokafka", "aiohttp", "rich"} & set(imported)


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example(name):
    assert f"flipstream {name}" in main.commands[name].help.partition("Example")[2]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [(["simulat"], "simulate"), (["run", "--brokr", "x"], "--broker"), (["show"], "--url")],
)
def test_a_mistake_is_a_usage_error_with_a_hint(arguments, hint):
    assert hint in flipstream(*arguments, status=2).stderr.splitlines()[-1]


def test_a_closed_pipe_ends_quietly():
    command = [*COMMAND, "simulate", "--flips", "1e9"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"outcome" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_shell_can_complete_commands():
    asking = {
        "_FLIPSTREAM_COMPLETE": "bash_complete",
        "COMP_WORDS": "flipstream sim",
        "COMP_CWORD": "1",
    }
    assert "simulate" in flipstream(env=asking).stdout
