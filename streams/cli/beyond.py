"""`die` and `forecasts`: the questions whose data is not a coin's flips."""

import re
from pathlib import Path
from typing import Any

import click

import streams
from streams.cli.analyze import sheet_option
from streams.cli.asking import TakesNegatives, give, plot_option
from streams.cli.base import command, json_option
from streams.core.errors import SettingError
from streams.settings import Settings

_COUNT = re.compile(r"[-+]?[\d.]+(e\d+)?")
_FORECAST = re.compile(r"([-+\d./e]+):([-+\d./e]+)")


def _are_files(arguments: tuple[str, ...], pattern: re.Pattern[str]) -> bool:
    return not any(map(pattern.fullmatch, arguments))


@command("level", "outcome_field", cls=TakesNegatives)
@click.argument("arguments", metavar="COUNT... | FILE...", nargs=-1, required=True)
@click.option("--faces", metavar="N|A,B,...", help="Their number or names.  [default for files: 6]")
@click.option("--weights", metavar="W,W,...", help="The stated chances.  [default: all equal]")
@click.option("--count-field", metavar="FIELD", help="Holds how often each row's face came up.")
@plot_option("each face against its stated chance")
@json_option
@sheet_option
def die(
    settings: Settings, arguments: tuple[str, ...], faces: str | None, weights: Any,
    count_field: str | None, plot: Path | None, as_json: bool, sheet: str | None,
) -> None:  # fmt: skip
    """Is this die fair? Give each face's count, or files of rolls.

    \b
    Examples:
      flipstream die 12 9 11 8 10 31
      flipstream die rolls.csv --faces 20 --outcome-field result
    """
    from streams.api.files import read_rolls
    from streams.questions.dice import face_names

    names = None if faces is None else face_names(faces.split(",") if "," in faces else faces)
    counts: Any = arguments
    if _are_files(arguments, _COUNT):
        names = names or face_names(6)
        counts = read_rolls(arguments, names, settings.outcome_field, count_field, sheet)
    stated = weights and weights.split(",")
    give(
        streams.die(counts, weights=stated, faces=names, level=settings.level), as_json, plot, "die"
    )


@command("level", "outcome_field", "heads", "tails", "void", cls=TakesNegatives)
@click.argument("arguments", metavar="FILE... | CHANCE:HEADS/FLIPS...", nargs=-1, required=True)
@click.option("--forecast-field", metavar="FIELD", help="Holds the predicted chance of heads.")
@plot_option("the reliability diagram")
@json_option
@sheet_option
def forecasts(
    settings: Settings, arguments: tuple[str, ...], forecast_field: str | None, plot: Path | None,
    as_json: bool, sheet: str | None,
) -> None:  # fmt: skip
    """Are these forecasts calibrated? A file has a forecast and an outcome in each row.

    \b
    Examples:
      flipstream forecasts 0.65:6348/10000
      flipstream forecasts rain.csv --forecast-field chance --outcome-field rained
    """
    from streams.api.files import read_forecasts

    if _are_files(arguments, _FORECAST):
        rows = list(read_forecasts(arguments, settings.mapping, forecast_field, sheet))
    else:
        rows = list(map(_typed_forecast, arguments))
    chances, heads, flips = zip(*rows, strict=True) if rows else ((), (), ())
    give(
        streams.forecasts(chances, heads, flips, level=settings.level), as_json, plot, "reliability"
    )


def _typed_forecast(text: str) -> tuple[float, int, int]:
    from streams.questions.inputs import counts_of, real

    if not (match := _FORECAST.fullmatch(text)):
        raise SettingError(f"the forecast is {text!r}; use CHANCE:HEADS/FLIPS, such as 0.65:7/10")
    heads, tails = counts_of(match[2])
    return real(match[1], "a forecast"), heads, heads + tails
