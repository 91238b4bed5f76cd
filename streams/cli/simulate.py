"""`simulate`: flips from coins that exist only as numbers."""

import sys

import click

from streams.cli.base import LIVE, command, json_option
from streams.settings import Settings


@command("coins", "bias", "flips", "seed", "rate", "coin", *LIVE)
@json_option
def simulate(settings: Settings, as_json: bool) -> None:
    """Flip simulated coins, and print the events or send them.

    \b
    Examples:
      flipstream simulate --coins 3 --bias 0.6 --flips 1000 --seed 1
      flipstream simulate --coins 10 --flips 5000 --broker 127.0.0.1:9092
    """
    from streams import sending, simulator, terminal
    from streams.core.spans import Spans
    from streams.wire.encoder import encode_events

    names = simulator.coin_names(settings.coins)
    flips = settings.flips
    if settings.coin:
        names, flips = Spans.of([settings.coin.encode()]), flips * settings.coins
    batches = simulator.flip(names, settings.bias, flips, settings.seed)
    if settings.rate:
        batches = simulator.paced(batches, settings.rate)
    if not (settings.url or settings.broker):
        for batch in batches:
            sys.stdout.buffer.write(b"\n".join([*encode_events(batch, marked=False), b""]))
            sys.stdout.buffer.flush()
        return
    with terminal.progress("Flipping", settings.coins * settings.flips) as advance:
        sent = sending.send(settings, terminal.tracked(batches, advance))
    if as_json:
        terminal.print_json_lines([sent._asdict()])
    else:
        click.echo(f"Sent {sent.flips:,} flips.")
