"""What kind of file this is, by --format, its name and its first lines."""

import codecs
import re
from pathlib import PurePath
from typing import Literal

from streams.files.cells import Words, is_number, succeeds
from streams.files.layout import Layout, Wanted, find_layout, likely_rows
from streams.files.source import Source
from streams.files.tables import advise
from streams.files.text import words_in
from streams.wire import syntax
from streams.wire.lines import split_lines
from streams.wire.mapping import Mapping
from streams.wire.syntax import Unreadable

Form = Literal["lines", "document", "text"] | Layout

HEAD_LINES = 100
"""A header must be among so many lines."""
_HEAD_BYTES = 1 << 16
_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_DOCUMENT = re.compile(r'\{\s*$|\[\s*([{"\]]|$|(-?\d+|true|false)\s*([,\]]|$))')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_WORDS_TRIED = 50


def without_gzip(path: str) -> PurePath:
    name = PurePath(path)
    return name.with_suffix("") if name.suffix.lower() == ".gz" else name


def format_by_name(path: str) -> str | None:
    return _BY_SUFFIX.get(without_gzip(path).suffix.lower())


def is_bits(source: Source) -> bool:
    return bool(source.head) and not source.head[:_HEAD_BYTES].strip(b"\0\1")


def check_is_text(source: Source) -> None:
    start = source.head[:_HEAD_BYTES]
    if len(_CONTROL.findall(start)) > len(start) // 20:
        raise source.error(
            "it is not UTF-8 text. If it is UTF-16 or an old workbook, save it as UTF-8 or .xlsx; "
            "if it is bits, use --format packed for eight to a byte, or --format bits for one"
        )


def head_lines(source: Source) -> list[str]:
    """The first lines, without one that is unfinished unless that is long or the only one."""
    while not source.is_live and len(source.head) < _HEAD_BYTES and source.extend_head():
        pass
    start = source.head.removeprefix(codecs.BOM_UTF8)
    start = start[: len(start) - len(start.lstrip()) + _HEAD_BYTES]
    lines = split_lines(start).tolist()
    if lines and not (source.is_all_in_head or start.endswith((b"\n", b"\r"))):
        lines = lines if len(lines[-1]) >= _WORDS_TRIED * 2 else lines[:-1]
    filled = [n for n, line in enumerate(lines) if line.strip()][:HEAD_LINES]
    return [line.decode(errors="replace") for line in lines[: filled[-1] + 1 if filled else 0]]


class Recogniser:
    def __init__(self, mapping: Mapping, start: str | None, wanted: Wanted) -> None:
        self._mapping, self._start, self._wanted = mapping, start, wanted
        self._words = Words(mapping)
        self._names_fields = bool(mapping.chosen_paths() or start)

    def form(self, source: Source, format: str | None) -> Form:
        """On a live source, this waits for only as many lines as it takes to tell."""
        while format != "text":
            lines = head_lines(source)
            may_wait = source.is_live and not source.is_all_in_head
            may_wait &= len(lines) < HEAD_LINES and len(source.head) < _HEAD_BYTES
            if source.is_serial and lines and not _is_object(lines[0]):
                lines[0] = ""  # It may be half a line.
            if form := self._plain_form(lines, format, may_wait):
                return form
            if not may_wait:
                return self._last_resort(lines, format)
            source.extend_head()
        return "text"

    def _plain_form(self, lines: list[str], format: str | None, may_wait: bool) -> Form | None:
        filled = [line.strip() for line in lines if line.strip()]
        if not filled:
            return None
        if _DOCUMENT.match(filled[0]):
            return "document"
        if any(map(_is_object, filled)):
            return "lines"
        if format == "jsonl":
            return "document" if filled[0].startswith("{") and not may_wait else "lines"
        layout = find_layout(lines, self._wanted)
        if layout and not all(
            succeeds(self._words.outcomes, name) for name in layout.header or "?"
        ):
            return layout
        # The header "heads tails" is also two flips, until numbers follow.
        if layout and any(map(self._wanted.is_data, layout.sample)):
            return layout
        if self._names_fields or (layout and may_wait and not layout.sample):
            return None
        return "text" if self._is_text(filled, format, may_wait) else None

    def _is_text(self, lines: list[str], format: str | None, may_wait: bool) -> bool:
        rows = [words for line in lines if (words := words_in(line)[:_WORDS_TRIED])]
        good = [row for row in rows if all(succeeds(self._words.outcomes, word) for word in row)]
        # Most of a table's rows are not outcomes alone, and "1 H" is a row.
        is_mixed = any(len({is_number(word) for word in row}) > 1 for row in good)
        is_mixed &= not any(map(is_number, self._mapping.void))
        if not good or is_mixed or (2 * len(good) <= len(rows) and not may_wait):
            return False
        widths = {len(row) for row in good}
        has_separators = any(mark in lines[-1] for mark in ",;\t")
        is_narrow = len(widths) == 1 and max(widths) <= 3 and has_separators
        if len(good) > 1 and max(widths) > 1 and (format == "csv" or is_narrow):
            raise Unreadable(
                "wrong_shape",
                "every column could be outcomes; use --format text to read them all, row by row, "
                "or choose one, as in --outcome-field 1",
            )
        return True

    def _last_resort(self, lines: list[str], format: str | None) -> Form:
        """The form whose reader says best what is wrong."""
        first = next((line.strip() for line in lines if line.strip()), "")
        if first.startswith("{"):
            return "document"
        rows = likely_rows(lines)
        is_table = len(rows) > 1 and len(rows[0]) > 1
        if is_table and format is None and rows[0] == rows[0][:1] * len(rows[0]):
            is_table = False
        cells = {cell for row in rows for cell in row}
        if first and (self._names_fields or (is_table and (len(cells) > 3 or format == "csv"))):
            raise Unreadable("no_outcome", advise(lines, self._mapping, self._start))
        if any(len({is_number(cell) for cell in row}) > 1 for row in rows):
            raise Unreadable("no_outcome", advise(lines, self._mapping, self._start))
        return "text"


def _is_object(line: str) -> bool:
    return line.lstrip().startswith("{") and syntax.is_json(line.encode())
