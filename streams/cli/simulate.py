"""`simulate`: flips from coins that exist only as numbers."""

import sys

import click

from streams.cli.asking import typed
from streams.cli.base import command, json_option
from streams.core.events import MAX_FLIPS
from streams.settings import LIVE, Settings, number, parse_value

_INTERVAL = ("target", "tolerance", "fair_range", "level")
_NARROWEST = 0.0001  # It takes a fair coin about two billion flips.


@command("coins", "bias", "flips", "seed", "rate", "coin", *_INTERVAL, *LIVE)
@click.option(
    "--until-width",
    metavar="W",
    help="Flip each coin until its safe interval is this wide, end to end, or for --flips at most.",
)
@json_option
def simulate(settings: Settings, until_width: str | None, as_json: bool) -> None:
    """Flip simulated coins, and print the events or send them.

    \b
    Examples:
      flipstream simulate --coins 3 --bias 0.6 --flips 1000 --seed 1
      flipstream simulate --bias 0.3 --until-width 0.05
      flipstream simulate --coins 10 --flips 5000 --broker 127.0.0.1:9092
    """
    from streams import sending, simulator, terminal
    from streams.core.spans import Spans
    from streams.wire.encoder import encode_events

    names = simulator.coin_names(settings.coins)
    flips = settings.flips
    if settings.coin:
        names, flips = Spans.of([settings.coin.encode()]), flips * settings.coins
    if until_width is None:
        batches, total = (
            simulator.flip(names, settings.bias, flips, settings.seed),
            flips * names.size,
        )
    else:
        width = parse_value(number(_NARROWEST, 1), until_width, "--until-width")
        standard = settings.standards.for_coin((names.get(0) or b"").decode())
        most, total = flips if typed("flips") else MAX_FLIPS, None
        batches = simulator.until_narrow(names, settings.bias, most, settings.seed, width, standard)
    if settings.rate:
        batches = simulator.paced(batches, settings.rate)
    if not (settings.url or settings.broker):
        for batch in batches:
            sys.stdout.buffer.write(b"\n".join([*encode_events(batch, marked=False), b""]))
            sys.stdout.buffer.flush()
        return
    with terminal.progress("Flipping", total) as advance:
        sent = sending.send(settings, terminal.tracked(batches, advance))
    if as_json:
        terminal.print_json_lines([sent._asdict()])
    else:
        click.echo(f"Sent {sent.flips:,} flips.")
