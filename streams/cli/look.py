"""Commands that look at a running flipstream."""

from typing import TYPE_CHECKING

import click

from streams.cli.base import command, json_option
from streams.settings import LIVE, Settings

if TYPE_CHECKING:
    from streams.core.summary import Summary

_URGENCY = {"biased": 0, "dependent": 0, "undecided": 1, "fair": 2}


@command(*LIVE)
@click.argument("coins", metavar="[COIN]...", nargs=-1)
@json_option
def show(settings: Settings, coins: tuple[str, ...], as_json: bool) -> None:
    """Print the latest summary of these coins, or of all.

    \b
    Examples:
      flipstream show --url http://127.0.0.1:6066
      flipstream show lab-7 --json --broker 127.0.0.1:9092
    """
    from streams import live, terminal

    summaries = live.latest(settings, coins or None)
    if summaries:
        terminal.print_summaries(summaries, as_json)
    else:
        click.echo("There are no coins yet.", err=True)


@command(*LIVE)
@click.argument("coins", metavar="[COIN]...", nargs=-1)
@json_option
def watch(settings: Settings, coins: tuple[str, ...], as_json: bool) -> None:
    """Follow summaries as they change, with the alarming coins first.

    \b
    Example:
      flipstream watch --url http://127.0.0.1:6066
    """
    import heapq

    from rich.console import Console, Group
    from rich.live import Live

    from streams import live, terminal
    from streams.reports import Retired

    changes = (
        [change for change in some if not coins or change.coin in coins]
        for some in live.follow(settings)
    )
    console = Console()
    if as_json or not console.is_terminal:
        for some in changes:
            terminal.print_changes(some, as_json)
        return
    fleet: dict[str, Summary] = {}
    with Live(console=console, auto_refresh=False) as screen:
        for some in changes:
            for change in some:
                if isinstance(change, Retired):
                    fleet.pop(change.coin, None)
                else:
                    fleet[change.coin] = change
            room = max(console.height - 3, 1)
            shown = heapq.nsmallest(room, fleet.values(), lambda s: (_URGENCY[s.verdict], s.coin))
            footer = f"{len(shown):,} of {len(fleet):,} coins. Ctrl-C ends."
            screen.update(Group(terminal.summary_table(shown), footer), refresh=True)
