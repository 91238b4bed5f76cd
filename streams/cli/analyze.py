"""`analyze`: the summaries of files, with no server and no stored state."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

from streams.cli.asking import Source, plot_option
from streams.cli.base import command, json_option
from streams.settings import FILE_READING, STATISTICAL, Settings

files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True)
skip_bad_option = click.option(
    "--skip-bad", is_flag=True, help="Leave out rows that cannot be read, and count them."
)
sheet_option = click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")


def total_bytes(files: Iterable[str]) -> int | None:
    return sum(os.path.getsize(path) for path in files if os.path.isfile(path)) or None


@command(*FILE_READING, *STATISTICAL, "max_coins")
@files_argument
@plot_option("one coin's posterior and course, or its animation, or else the fleet", ".gif")
@json_option
@skip_bad_option
@sheet_option
def analyze(
    settings: Settings,
    files: tuple[str, ...],
    plot: Path | None,
    as_json: bool,
    skip_bad: bool,
    sheet: str | None,
) -> None:
    """Summarize each coin in files; - is standard input.

    Reads JSON, tables, .xlsx, plain text and bits, with or without gzip. A FIELD is a
    column's name, its number from 1, or a dotted JSON path.

    \b
    Examples:
      flipstream analyze flips.csv
      flipstream analyze tests.xlsx --coin-field rig --heads pass --tails fail
    """
    from streams import terminal
    from streams.files import summarize_files

    with terminal.progress("Reading", total_bytes(files)) as advance:
        summaries = summarize_files(
            files, settings, skip_bad=skip_bad, sheet=sheet, advance=advance
        )
    if plot:
        Source(settings, files, skip_bad, sheet).draw_all(summaries, plot)
    terminal.print_summaries(summaries.each(), as_json)
