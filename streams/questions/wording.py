"""The pieces that answers are worded from."""

import math
from collections.abc import Iterator, Sequence

from streams.core.summary import Summary
from streams.core.words import counted, probability

_RESOLUTION = 1e-7


def chance(value: float) -> str:
    """A probability whose error is absolute, so that its far digits mean nothing.

    >>> chance(0.80650), chance(0.0), chance(1.0)
    ('0.8065', 'under 1e-7', 'over 1 - 1e-7')
    """
    if value < _RESOLUTION:
        return "under 1e-7"
    return "over 1 - 1e-7" if value > 1 - _RESOLUTION else probability(value)


def odds(log10: float | None) -> str:
    """Evidence of any size; None stands for proof.

    >>> odds(1.5), odds(400.5), odds(-0.5)
    ('31.6', '3.2e+400', '0.316')
    """
    if log10 is None:
        return "conclusive"
    if abs(log10) < 3:
        return f"{10**log10:.3g}"
    digits, carried = f"{10 ** (log10 % 1):.1e}".split("e")
    return f"{digits}e{math.floor(log10) + int(carried):+d}"


def log10_or_none(log: float) -> float | None:
    return log / math.log(10) if math.isfinite(log) else None


def heading(summary: Summary) -> str:
    counts = f"{counted(summary.heads, 'head')} in {counted(summary.flips, 'flip')}"
    return f"{summary.coin}: {counts}, prior {summary.prior}"


def cautions(summary: Summary) -> Iterator[str]:
    """Why this coin's posterior should not be taken at its word."""
    if summary.verdict == "dependent":
        yield f"{summary.coin} is dependent, and these figures assume independent flips."
    if summary.changes:
        yield (
            f"{summary.coin} has changed. Its posterior is of all its flips, and its safe "
            f"interval of the last {summary.recent_flips:,}; reset it to forget the earlier ones."
        )


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with the cells aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
