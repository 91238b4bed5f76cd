"""Summaries from a running flipstream, as they change."""

import os
from collections.abc import Iterator
from pathlib import Path

from streams import live, settings
from streams.core.summary import Summary
from streams.reports import Retired


def follow(*, config: str | Path | None = None, **options: object) -> Iterator[Summary | Retired]:
    """Yield every coin's latest summary, and then each change, waiting out any outage.

    Give `url` or `broker`. These and the other options are the command line's, with `_` for `-`,
    and variables and a configuration file count as they do there. A reader that falls behind
    skips to each coin's latest summary.
    """
    if unknown := options.keys() - set(settings.LIVE):
        raise TypeError(f"follow() has no option {unknown.pop()!r}")
    path = Path(config) if config else None
    chosen = settings.load(dict.fromkeys(settings.LIVE) | options, os.environ, path)
    return (change for changes in live.follow(chosen) for change in changes)
