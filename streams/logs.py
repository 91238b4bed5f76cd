"""Logs, on stderr: text for people, or one JSON object a line."""

import json
import logging
import sys
from datetime import UTC, datetime

from streams.settings import Settings


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up(settings: Settings) -> None:
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else text)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    is_debug = settings.log_level == "debug"
    logging.getLogger("streams").setLevel(settings.log_level.upper())
    # Their failures reach us as exceptions, and are then reported once, with a remedy.
    for library in ("aiokafka", "faust", "mode", "asyncio"):
        logging.getLogger(library).setLevel(logging.INFO if is_debug else logging.CRITICAL + 1)
