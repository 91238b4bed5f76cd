"""`check`: is this coin fair?"""

import click

from streams.cli.base import command, json_option
from streams.core.events import COUNTS, MAX_FLIPS, Event, Flips
from streams.settings import STATISTICAL, Settings, number, parse_value


@command(*STATISTICAL, "coin", context_settings={"ignore_unknown_options": True})
@click.argument("head_count", metavar="HEADS")
@click.argument("tail_count", metavar="TAILS")
@json_option
def check(settings: Settings, head_count: str, tail_count: str, as_json: bool) -> None:
    """Is a coin with these counts fair?

    \b
    Example:
      flipstream check 7 3
    """
    heads = parse_value(number(0, MAX_FLIPS, whole=True), head_count, "HEADS")
    tails = parse_value(number(0, MAX_FLIPS - heads, whole=True), tail_count, "TAILS")

    from streams import terminal
    from streams.clock import now_ms
    from streams.core.batch import Batch
    from streams.core.ledger import Ledger

    ledger = Ledger(settings.standards, max_coins=1)
    event = Event((settings.coin or "coin").encode(), Flips(COUNTS, heads + tails, heads))
    ledger.apply(Batch.of([event]), now_ms())
    terminal.print_summaries(ledger.checkpoint(now_ms()).summaries.each(), as_json)
