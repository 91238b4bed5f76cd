"""A table's separator, header and first row, as its first lines show them."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from streams.files.cells import is_number
from streams.files.headings import Columns
from streams.files.source import MAX_LINE_BYTES
from streams.wire.syntax import Unreadable, shown

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = (",", ";", "\t", "|", " ")
"""In order of preference. A space stands for any run of spaces."""
_ROWS_TRIED = 5
_COLUMNS_LISTED = 30

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class Layout(NamedTuple):
    separator: str
    first_line: int
    """The first that may hold data."""
    header: list[str]
    """Empty if there is none."""
    width: int
    columns: Columns
    sample: list[dict[str, str]]
    """The first rows, by role."""


class Wanted(NamedTuple):
    """What a reader looks for in a table."""

    locate: Callable[[Sequence[str]], Columns | None]
    """The columns under a header with these names, or None if it is not the header."""
    is_data: Callable[[dict[str, str]], bool]


class _Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the empty ones at its end."""

    def pick(self, columns: Columns) -> dict[str, str]:
        return {r: self.cells[n] if n < len(self.cells) else "" for r, n in columns.items()}


def split_cells(lines: Iterable[str], separator: str, *, strict: bool) -> "Reader":
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def trimmed(cells: Iterable[str]) -> list[str]:
    stripped = list(map(str.strip, cells))
    while stripped and not stripped[-1]:
        stripped.pop()
    return stripped


def find_layout(lines: list[str], wanted: Wanted) -> Layout | None:
    """The reading that fits best. Raises Unreadable if there are only ambiguous ones."""
    doubts: list[Unreadable] = []
    find = _under_names if wanted.locate([]) is None else _by_numbers
    layouts: list[Layout] = []
    for separator in SEPARATORS:
        layouts += find(_rows(lines, separator), separator, wanted, doubts)
    if doubts and not layouts:
        raise doubts[0]

    def merit(layout: Layout) -> tuple[bool, bool, int]:
        has_data = any(map(wanted.is_data, layout.sample[:_ROWS_TRIED]))
        return has_data, not any(map(is_number, layout.header)), len(layout.columns)

    return max(layouts, key=merit, default=None)


def likely_rows(lines: list[str]) -> list[list[str]]:
    """The rows of the usual width, under the separator that gives the most of them."""

    def usual(separator: str) -> list[list[str]]:
        rows = [row.cells for row in _rows(lines, separator)]
        widths = [len(row) for row in rows]
        width = max(widths, key=lambda w: (widths.count(w), w), default=0)
        return [row for row in rows if len(row) == width > 1]

    single = [row.cells for row in _rows(lines, ",")]
    return max(map(usual, SEPARATORS), key=len) or single


def list_columns(rows: list[list[str]]) -> str:
    names = rows[0] if rows else []
    listed = [f"{n} {shown(name)}" for n, name in enumerate(names[:_COLUMNS_LISTED], start=1)]
    return f"its columns begin {', '.join(listed)}{', ...' * (len(names) > _COLUMNS_LISTED)}"


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader = split_cells((f"{line}\n" for line in lines), separator, strict=False)
    rows, line = [], 1
    for cells in map(trimmed, reader):
        if cells:
            rows.append(_Row(line, cells))
        line = reader.line_num + 1
    return rows


def _under_names(
    rows: list[_Row], separator: str, wanted: Wanted, doubts: list[Unreadable]
) -> Iterator[Layout]:
    found: dict[int, Columns] = {}
    for n, row in enumerate(rows):
        try:
            if (columns := wanted.locate(row.cells)) is not None:
                found[n] = columns
        except Unreadable as doubt:
            doubts.append(doubt)
    for n, columns in found.items():
        is_title = len(found.get(n + 1, ())) >= len(columns)
        has_data_above = any(
            len(row.cells) == len(rows[n].cells) and wanted.is_data(row.pick(columns))
            for row in rows[max(n - 1, 0) : n]
            if row.line + 1 == rows[n].line
        )
        if has_data_above:
            detail = f"line {rows[n].line} looks like the header, but has data above it; move it up"
            doubts.append(Unreadable("wrong_shape", detail))
        elif not is_title:
            yield _layout(separator, rows[n], rows[n + 1 :], columns)


def _by_numbers(
    rows: list[_Row], separator: str, wanted: Wanted, doubts: list[Unreadable]
) -> Iterator[Layout]:
    """With no names to go by, the table starts at the first row that could be data."""
    columns = wanted.locate([]) or {}
    picked = [row.pick(columns) for row in rows]

    def could_be_data(n: int) -> bool:
        if len(rows[n].cells) <= max(columns.values()):
            return False
        return wanted.is_data(picked[n]) or any(
            is_number(cell) or len(cell) == 1 or any(cell == row[role] for row in picked[n + 1 :])
            for role, cell in picked[n].items()
            if cell
        )

    first = next(filter(could_be_data, range(len(rows))), None)
    if first is None:
        return
    if not first or len(rows[first - 1].cells) <= max(columns.values()):
        yield _layout(separator, None, rows, columns)
        return
    try:
        named = wanted.locate(rows[first - 1].cells) or columns
    except Unreadable as doubt:
        doubts.append(doubt)
    else:
        yield _layout(separator, rows[first - 1], rows[first:], named)


def _layout(separator: str, header: _Row | None, rows: list[_Row], columns: Columns) -> Layout:
    sample = [row.pick(columns) for row in rows]
    if header is None:
        widths = [len(row.cells) for row in rows]
        width = max(max(widths, key=widths.count), max(columns.values()) + 1)
        return Layout(separator, 1, [], width, columns, sample)
    first_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
    width = max(len(header.cells), max(columns.values()) + 1)
    return Layout(separator, first_line, header.cells, width, columns, sample)
