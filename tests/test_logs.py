import subprocess
import sys
from datetime import datetime, timedelta

from tests.support.processes import json_lines

_AWKWARD_PROGRAM = """
import logging, warnings
from streams import logs, settings
logs.set_up(settings.Settings(log_format="json"))
logging.getLogger("streams.x").warning("coin %s", 'a "b"\\nc \\udcff')
logging.getLogger("streams.x").error("failed", exc_info=ValueError("why"))
warnings.warn("from a library")
"""


def test_a_server_logs_one_json_object_a_line(processes):
    server = processes.embedded("--log-format", "json")
    url = server.url
    server.stop()

    entries = json_lines(server.log)
    assert entries[0]["message"] == f"serving {url}"
    assert (entries[-1]["level"], entries[-1]["message"]) == ("info", "stopped")
    assert datetime.fromisoformat(entries[0]["time"]).utcoffset() == timedelta(0)


def test_newlines_exceptions_and_warnings_stay_inside_their_entries():
    done = subprocess.run([sys.executable, "-c", _AWKWARD_PROGRAM], capture_output=True, text=True)

    coin, failure, warning = json_lines(done.stderr)
    assert coin["message"] == 'coin a "b"\nc \udcff'
    assert failure["exception"] == "ValueError: why"
    assert "from a library" in warning["message"]
