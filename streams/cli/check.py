"""`check`: is this coin fair?"""

import re
from pathlib import Path
from typing import Any

import click

import streams
from streams.cli.asking import ASKING, Source, TakesNegatives, give, plot_option, source_options
from streams.cli.base import command
from streams.core.errors import SettingError
from streams.settings import Settings

_NUMBER = re.compile(r"[-+]?[\d.,_]+(e[-+]?\d+)?")


@command(*ASKING, "silent_after", cls=TakesNegatives)
@click.argument("arguments", metavar="HEADS TAILS | COIN [FILE...]", nargs=-1, required=True)
@plot_option("prior and posterior, and from files the coin's course or an animation", ".gif")
@source_options
def check(
    settings: Settings, arguments: tuple[str, ...], plot: Path | None, as_json: bool, **reading: Any
) -> None:
    """Is this coin fair? Give its counts, or its name and where it is.

    \b
    Examples:
      flipstream check 7 3
      flipstream check 106602 209070 --target 1/3 --plot weldon.png
      flipstream check lab-7 --url http://127.0.0.1:6066
    """
    from streams.questions.inputs import counts_of

    if _are_counts(arguments):
        source = Source(settings, ())
        summary = source.counted(*counts_of((arguments[0], arguments[1])), settings.coin or "coin")
    elif all(map(_NUMBER.fullmatch, arguments)) and (arguments[1:] or not _is_live(settings)):
        raise SettingError(f"the counts are {' '.join(arguments)}; give HEADS and TAILS")
    else:
        source = Source(settings, arguments[1:], **reading)
        (summary,) = source.find(arguments[0])
    if plot:
        source.draw_coin(summary, plot)
    give(streams.check(summary), as_json)


def _is_live(settings: Settings) -> bool:
    return bool(settings.url or settings.broker)


def _are_counts(arguments: tuple[str, ...]) -> bool:
    """A coin may be named by a number, but then a file follows."""
    if len(arguments) != 2:
        return False
    first, second = arguments
    is_file = second == "-" or Path(second).exists() or Path(second).suffix[1:2].isalpha()
    return bool(_NUMBER.fullmatch(second) or (_NUMBER.fullmatch(first) and not is_file))
