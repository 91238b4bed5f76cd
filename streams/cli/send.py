"""`send`: files, a pipe or a serial device, to a running flipstream."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from streams.cli.analyze import files_argument, sheet_option, skip_bad_option, total_bytes
from streams.cli.base import command, json_option
from streams.core.errors import FlipstreamError, SettingError
from streams.settings import FILE_READING, LIVE, Settings

if TYPE_CHECKING:
    from streams.core.batch import Batch


@command(*LIVE, *FILE_READING, "baud")
@files_argument
@json_option
@skip_bad_option
@sheet_option
def send(
    settings: Settings, files: tuple[str, ...], as_json: bool, skip_bad: bool, sheet: str | None
) -> None:
    """Send the flips in files, a pipe (-) or a serial device to --broker or --url.

    Files are read as by analyze, and all are checked before any is sent. A pipe or a device
    is sent as it speaks. Once the first flips have arrived, an outage is waited out.

    \b
    Examples:
      flipstream send flips.csv --url http://127.0.0.1:6066
      flipstream send /dev/ttyUSB0 --baud 115200 --coin lab-7 --broker 127.0.0.1:9092
    """
    if not (settings.broker or settings.url):
        raise SettingError("say where to send, with --broker HOST:PORT or --url URL")

    from streams import sending, terminal
    from streams.files import check_files, read_files

    size = total_bytes(files)
    with terminal.progress("Checking", size) as advance:
        check_files(files, settings, skip_bad=skip_bad, sheet=sheet, advance=advance)
    with terminal.progress("Sending", size) as advance:
        batches = read_files(
            files, settings, skip_bad=skip_bad, sheet=sheet, promptly=True, advance=advance
        )
        sent = sending.send(settings, _saying_how_far(batches))
    if as_json:
        terminal.print_json_lines([sent._asdict()])
    else:
        click.echo(f"Sent {sent.flips:,} flips.")


def _saying_how_far(batches: Iterable["Batch"]) -> Iterator["Batch"]:
    """A pipe cannot be checked first, so its fault may come after some of it has gone."""
    sent = 0
    try:
        for batch in batches:
            yield batch
            sent += len(batch)
    except FlipstreamError as error:
        if not sent:
            raise
        raise FlipstreamError(f"{error}. Events already sent: {sent:,}") from None
