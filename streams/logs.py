"""Logs, on stderr."""

import logging
import sys

from streams.settings import Settings


def set_up(settings: Settings) -> None:
    form = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(stream=sys.stderr, format=form, datefmt="%Y-%m-%d %H:%M:%S")
    is_debug = settings.log_level == "debug"
    logging.getLogger("streams").setLevel(settings.log_level.upper())
    # Their failures reach us as exceptions, and are then reported once, with a remedy.
    for library in ("aiokafka", "faust", "mode", "asyncio"):
        logging.getLogger(library).setLevel(logging.INFO if is_debug else logging.CRITICAL + 1)
