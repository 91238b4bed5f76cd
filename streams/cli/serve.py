"""Commands that keep running."""

import signal
import sys
from typing import TYPE_CHECKING

import click

from streams.cli.base import KAFKA, command
from streams.core.errors import FlipstreamError, SettingError
from streams.settings import READING, STATISTICAL, Settings

if TYPE_CHECKING:
    from streams.supervisor import Life

_RUNNING = ("shards", "http", "commit_interval", "max_coins", "metrics_coins")


@command(*KAFKA, *_RUNNING, *STATISTICAL, *READING)
def run(settings: Settings) -> None:
    """Count flips as they arrive, and publish each coin's summary.

    To scale out, start the same command again, here or on another machine.

    \b
    Example:
      flipstream run --broker 127.0.0.1:9092
    """
    from streams.supervisor import supervise

    if settings.broker is None:
        raise SettingError("give Kafka's address with --broker HOST:PORT")

    async def work(life: "Life") -> None:
        from streams.kafka.worker import Worker

        await Worker(settings, life).run()

    sys.exit(supervise(work, settings.http))


@command("port", "data")
def broker(settings: Settings) -> None:
    """Run a real single-node Kafka for development, on loopback.

    \b
    Example:
      flipstream broker --port 9092
    """
    from streams.kafka.devbroker import DevBroker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with DevBroker(settings.data / "kafka", settings.port) as running:
            click.echo(f"Kafka is ready at {running.address}")
            running.process.wait()
            raise FlipstreamError(f"Kafka has stopped; see {running.log_path}")
    except KeyboardInterrupt:
        pass
