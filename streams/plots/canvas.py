"""What every picture shares: colours, titles that stay text, and writing to a file."""

import os
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streams.core.errors import FlipstreamError
from streams.terminal import printable

# From Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
GREY = "#777777"

_TITLE_CHARACTERS = 84
_NAME_CHARACTERS = 32

Path = str | os.PathLike[str]


def canvas(
    heights: Sequence[float] = (4.8,), *, is_fixed: bool = False
) -> tuple[Figure, list[Axes]]:
    """Panels one above another, of these heights in inches. Fixed ones ignore their labels."""
    figure = Figure(figsize=(8, sum(heights)), dpi=120, layout=None if is_fixed else "constrained")
    if is_fixed:
        figure.subplots_adjust(left=0.1, right=0.9, top=0.82, bottom=0.13)
    panels = list(figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def title(figure: Figure, *lines: str) -> None:
    wrapped = (textwrap.fill(printable(line), _TITLE_CHARACTERS, max_lines=2) for line in lines)
    figure.suptitle("\n".join(wrapped), parse_math=False, fontsize=11)


def short(name: str) -> str:
    """Whoever draws it must also turn off `parse_math`."""
    name, half = printable(name), _NAME_CHARACTERS // 2
    return name if len(name) <= _NAME_CHARACTERS else f"{name[:half]}…{name[1 - half :]}"


def legend(axes: Axes, *others: Axes) -> None:
    """Above the panel, where it hides nothing."""
    handles = [handle for one in (axes, *others) for handle in one.get_legend_handles_labels()[0]]
    if handles:
        place: dict[str, Any] = {
            "loc": "lower center",
            "bbox_to_anchor": (0.5, 1),
            "ncols": 5,
            "columnspacing": 1.2,
        }
        for text in axes.legend(handles=handles, frameon=False, fontsize=9, **place).get_texts():
            text.set_parse_math(False)


def save(figure: Figure, path: Path) -> None:
    """In the format that the name's ending gives."""
    with writing(path):
        figure.savefig(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            yield
    except OSError as error:
        raise FlipstreamError(f"cannot write {os.fspath(path)}: {error.strerror}") from None
