"""The examples in the manual, run in order, each page in an empty folder of its own.

    ```pycon    a doctest
    ```console  commands after `$ `, each with its output, in which `...` stands for anything

`$ cat FILE` writes the output shown to FILE, unless that exists. A command must succeed,
unless its output starts with `Error`. Blocks in other languages, such as `sh`, are not run.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from streams.cli import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(console|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NO_SHELL_NEEDED = re.compile(r"flipstream ((?:'[^']*'|[^'|&;<>$*`\\])*?)(?: > (\S+))?")
LENIENCE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def run(command):
    """Its status and output. Starting a process takes a second, so few commands get one."""
    if match := NO_SHELL_NEEDED.fullmatch(command):
        result = CliRunner().invoke(main, shlex.split(match[1]), catch_exceptions=False)
        if match[2]:
            Path(match[2]).write_bytes(result.stdout_bytes)
        return result.exit_code, result.stderr if match[2] else result.output
    script = f'flipstream() {{ {shlex.quote(sys.executable)} -m streams "$@"; }}; {command}'
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONPATH": str(ROOT)}, encoding="utf-8", timeout=180,
    )  # fmt: skip
    return done.returncode, done.stdout


def check_commands(block):
    assert block.startswith("$ "), block
    for command, expected in COMMAND.findall(block):
        if (shown := re.fullmatch(r"cat (\S+)", command)) and not Path(shown[1]).exists():
            Path(shown[1]).write_text(expected, "utf-8")
            continue
        status, output = run(command)
        assert doctest.OutputChecker().check_output(expected, output, LENIENCE), (command, output)
        assert bool(status) == expected.startswith("Error"), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_examples_give_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    names = {}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "console":
            check_commands(block)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            outcome = doctest.DocTestRunner(optionflags=LENIENCE).run(test, clear_globs=False)
            assert outcome.attempted
            assert not outcome.failed
            names = test.globs
