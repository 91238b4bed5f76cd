"""`predict`, `plan`, `compare` and `fleet`."""

from pathlib import Path
from typing import Any

import click

import streams
from streams.cli.asking import (
    ASKING,
    OWN,
    Source,
    TakesNegatives,
    give,
    plot_option,
    source_options,
    typed,
)
from streams.cli.base import command
from streams.core.errors import SettingError
from streams.settings import Settings

_files = click.argument("files", metavar="[FILE...]", nargs=-1)


@command(*ASKING, cls=TakesNegatives)
@click.argument("name", metavar="COIN")
@_files
@click.option("--flips", metavar="N", default="100", show_default=True, help="Future flips.")
@click.option("--at-least", metavar="K", help="Heads for the upper tail.  [default: over half]")
@click.option("--at-most", metavar="K", help="Heads for the lower tail.  [default: under half]")
@plot_option("the predictive distribution")
@source_options
def predict(
    settings: Settings, name: str, flips: Any, at_least: Any, at_most: Any, plot: Path | None,
    as_json: bool, **source: Any,
) -> None:  # fmt: skip
    """How many heads will future flips give? COIN is a name, or counts such as 7/10.

    \b
    Examples:
      flipstream predict 7/10 --flips 10000
      flipstream predict lab-7 flips.csv --flips 20 --at-least 15
    """
    (coin,) = Source(settings, **source).find(name)
    answer = streams.predict(coin, flips, at_least=at_least, at_most=at_most)
    give(answer, as_json, plot, "prediction")


@command(*ASKING, cls=TakesNegatives)
@click.argument("name", metavar="[COIN]", default="0/0")
@_files
@click.option("--half-width", metavar="E", help="The wanted ±.  [default: the tolerance]")
@click.option("--bias", metavar="P", help="To assume for future flips.  [default: as so far]")
@source_options
def plan(
    settings: Settings, name: str, half_width: Any, bias: Any, as_json: bool, **source: Any
) -> None:
    """How many more flips does a precision take? COIN is a name, or counts such as 7/10.

    \b
    Examples:
      flipstream plan --half-width 0.01
      flipstream plan 70/100 --half-width 0.02
    """
    (coin,) = Source(settings, **source).find(name)
    give(streams.plan(coin, half_width, bias=bias), as_json)


@command(*ASKING, cls=TakesNegatives)
@click.argument("a")
@click.argument("b")
@_files
@plot_option("the two posteriors")
@source_options
def compare(
    settings: Settings, a: str, b: str, plot: Path | None, as_json: bool, **source: Any
) -> None:
    """Which coin has the higher bias? Each is a name, or counts such as 7/10.

    \b
    Examples:
      flipstream compare 7/10 5/10
      flipstream compare old new flips.csv
    """
    give(streams.compare(*Source(settings, **source).find(a, b)), as_json, plot, "comparison")


@command(*ASKING, cls=TakesNegatives)
@click.argument("arguments", metavar="[FILE... | COUNTS...]", nargs=-1)
@click.option("--fdr", metavar="P", default="0.05", show_default=True, help="False discovery rate.")
@plot_option("the fleet")
@source_options
def fleet(
    settings: Settings, arguments: tuple[str, ...], fdr: Any, plot: Path | None, as_json: bool,
    **reading: Any,
) -> None:  # fmt: skip
    """Which coins should be pulled, and what prior fits the factory?

    \b
    Examples:
      flipstream fleet flips.csv --plot fleet.png
      flipstream fleet 480/1000 700/1000 515/1000
      flipstream fleet --url http://127.0.0.1:6066
    """
    from streams import live
    from streams.questions.inputs import looks_like_counts

    coins: Any
    if not arguments:
        if not (settings.url or settings.broker):
            raise SettingError("give files, counts such as 7/10, --url or --broker")
        coins, own = live.latest(settings), typed(*OWN)
    elif all(looks_like_counts(one) and not Path(one).exists() for one in arguments):
        coins, own = Source(settings, ()).find(*arguments), {}
    else:
        coins, own = Source(settings, arguments, **reading).read(), {}
    answer = streams.fleet(coins, fdr=fdr, **own)
    if plot:
        from streams import plots

        plots.save(plots.fleet(coins, answer.fdr, **own), plot)
    give(answer, as_json)
