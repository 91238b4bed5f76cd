"""Output for people. A coin's name is always shown as text, whatever it holds."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import msgspec
from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from streams.core.summary import Summary
from streams.core.words import interval, probability, verdict_in_words
from streams.reports import Retired

Items = TypeVar("Items", bound=Sized)

_STYLES = {"fair": "green", "biased": "bold red", "dependent": "bold magenta", "undecided": ""}
_HEADINGS = ("coin", "flips", "heads", "mean", "safe interval", "verdict")
_IS_NUMBER = (False, True, True, True, False, False)
_PROGRESS_AFTER_SECONDS = 0.5
_LINES_AT_A_TIME = 10_000


def printable(name: str) -> str:
    """With escapes in place of whatever a terminal would act on."""
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def print_summaries(summaries: Iterable[Summary], as_json: bool) -> None:
    if as_json:
        print_json_lines(summaries)
    elif sys.stdout.isatty():
        Console().print(summary_table(list(summaries)), soft_wrap=True)
    else:
        print("\n".join(_lines(list(summaries))))


def print_changes(changes: list[Summary | Retired], as_json: bool) -> None:
    """One line for each, as a pipe wants them."""
    if as_json:
        print_json_lines(
            {"coin": c.coin, "retired": True} if isinstance(c, Retired) else c for c in changes
        )
        return
    for change in changes:
        cells = (
            (printable(change.coin), "retired") if isinstance(change, Retired) else _cells(change)
        )
        print("  ".join(cells))
    sys.stdout.flush()


def print_json_lines(values: Iterable[object]) -> None:
    encode, rest = msgspec.json.Encoder().encode_lines, iter(values)
    while some := list(islice(rest, _LINES_AT_A_TIME)):
        sys.stdout.buffer.write(encode(some))
    sys.stdout.buffer.flush()


def summary_table(summaries: list[Summary]) -> Text:
    styles = ["bold", *(_STYLES[summary.verdict] for summary in summaries)]
    lines = map(Text, _lines(summaries), styles)
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def _lines(summaries: list[Summary]) -> list[str]:
    """Laid out here, as rich's tables take a millisecond a row and cut long names."""
    rows = [_HEADINGS, *map(_cells, summaries)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(_padded, row, widths, _IS_NUMBER)).rstrip() for row in rows]


def _padded(cell: str, width: int, is_number: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if is_number else cell + padding


def _cells(summary: Summary) -> tuple[str, ...]:
    return (
        printable(summary.coin),
        f"{summary.flips:,}",
        f"{summary.heads:,}",
        probability(summary.mean),
        interval(summary.safe_low, summary.safe_high),
        verdict_in_words(summary),
    )


def tracked(parts: Iterable[Items], advance: Callable[[float], None]) -> Iterator[Items]:
    for part in parts:
        yield part
        advance(len(part))


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on stderr, which appears if the work is slow."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task, show_at = (
        bar.add_task(description, total=total),
        time.monotonic() + _PROGRESS_AFTER_SECONDS,
    )

    def advance(amount: float) -> None:
        bar.advance(task, amount)
        if console.is_terminal and time.monotonic() > show_at:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
