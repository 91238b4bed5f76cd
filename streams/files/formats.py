"""What kind of file this is, by --format, its name and its first lines."""

import codecs
import re
from pathlib import PurePath
from typing import Literal

from streams.core.events import Reject
from streams.files.cells import Words, counts_up, is_number, succeeds
from streams.files.headings import WEAK_NAMES, plain
from streams.files.layout import Layout, Wanted, find_layout, likely_rows
from streams.files.source import Source
from streams.files.tables import advise
from streams.files.text import words_in
from streams.wire import syntax
from streams.wire.lines import split_lines
from streams.wire.mapping import Mapping
from streams.wire.syntax import Unreadable, shown

Form = Literal["lines", "document", "text"] | Layout

HEAD_LINES = 100
"""A header must be among so many lines."""
_TITLE_LINES = 10
"""How long a pipe is waited for, if lines that make no sense are not to be skipped."""
_HEAD_BYTES = 1 << 16
_LONG_LINE_BYTES = 100
_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_DOCUMENT = re.compile(r'\{(.*[\[{,])?$|\[\s*([{"\]]|$|(-?\d+|true|false)\s*(,|\]?$))')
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
        lines = lines if len(lines[-1]) >= _LONG_LINE_BYTES else lines[:-1]
    filled = [n for n, line in enumerate(lines) if line.strip()][:HEAD_LINES]
    return [line.decode(errors="replace") for line in lines[: filled[-1] + 1 if filled else 0]]


class Recogniser:
    def __init__(self, mapping: Mapping, start: str | None, wanted: Wanted) -> None:
        self._mapping, self._start, self._wanted = mapping, start, wanted
        self._words = Words(mapping)
        self._names_fields = bool(mapping.chosen_paths() or start)

    def drop_half_line(self, source: Source) -> list[Reject]:
        """A device may be met mid-line. Only an object or a header shows that it is whole."""
        while not (lines := split_lines(source.head)).size or (
            lines.stop[0] == len(source.head) < _LONG_LINE_BYTES
        ):
            if not source.extend_head():
                return []
        first = (lines.get(0) or b"").decode(errors="replace")
        if not first.strip() or _is_object(first) or lines.stop[0] == len(source.head):
            return []
        if (layout := find_layout([first], self._wanted)) and layout.header:
            return []
        source.head = source.head[lines.stop[0] :]
        return [Reject(1, 0, "wrong_shape", f"{shown(first)} may be half a line", None, None)]

    def form(self, source: Source, format: str | None, *, has_banners: bool = False) -> Form:
        """On a live source, this waits for only as many lines as it takes to tell."""
        while format != "text":
            lines = head_lines(source)
            may_wait = source.is_live and not source.is_all_in_head
            may_wait &= len(source.head) < _HEAD_BYTES
            may_wait &= len(lines) < (HEAD_LINES if has_banners else _TITLE_LINES)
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
        is_phrase = filled[0].casefold() in self._words.known and not self._names_fields
        layout = None if is_phrase else find_layout(lines, self._wanted)
        if layout and self._is_coincidence(layout):
            layout = None
        # Until a row of data follows, "heads tails" may be two flips and "Coin flips" a banner.
        if layout and any(map(self._wanted.is_data, layout.sample)):
            return layout
        if layout and may_wait and not layout.sample:
            return None
        if not self._names_fields and self._is_text(filled, layout, format, may_wait):
            return "text"
        return None if may_wait else layout

    def _is_coincidence(self, layout: Layout) -> bool:
        """Whether the header is prose or a title, or its "flip" column only numbers the rows."""
        if self._names_fields or "outcome" not in layout.columns:
            return False
        is_weak = plain(layout.header[layout.columns["outcome"]]) in WEAK_NAMES
        if is_weak and layout.width > 1 and counts_up([row["outcome"] for row in layout.sample]):
            return True
        coins = [row.get("coin", "") for row in layout.sample]
        are_flips = all(succeeds(self._words.outcomes, c) and not is_number(c) for c in coins)
        is_prose = any(word.endswith(",") for word in layout.header)
        return layout.separator == " " and (is_prose or (are_flips and len(coins) > 1))

    def _is_text(
        self, lines: list[str], rival: Layout | None, format: str | None, may_wait: bool
    ) -> bool:
        if rival and len(rival.header) == 1:
            return False
        split = (
            [line] if line.casefold() in self._words.known else words_in(line) for line in lines
        )
        rows = [words[:_WORDS_TRIED] for words in split if words]
        good = [row for row in rows if all(succeeds(self._words.outcomes, word) for word in row)]
        # Most of a table's rows are not outcomes alone, and "1 H" is a row.
        is_mixed = _mixes_numbers_and_words(good) and not self._mapping.void
        if not good or is_mixed or (2 * len(good) <= len(rows) and not may_wait):
            return False
        starts = [is_number(row[0]) for row in rows]
        is_word_over_numbers = len(rows) > 1 and not starts[0] and all(starts[1:])
        if is_word_over_numbers and good[0] is rows[0] and not self._mapping.void:
            raise Unreadable(
                "wrong_shape",
                f"{shown(lines[0])} may be a header or flips; name a column, as in "
                f"--outcome-field {rows[0][0]}, or read it all with --format text",
            )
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
        # Lines of only two or three different words are outcomes that need a mapping.
        is_varied = len({cell for row in rows for cell in row}) > 3
        is_table = len(rows) > 1 and len(rows[0]) > 1 and (is_varied or format == "csv")
        if first and (self._names_fields or is_table or _mixes_numbers_and_words(rows)):
            raise Unreadable("no_outcome", advise(lines, self._mapping, self._start))
        return "text"


def _mixes_numbers_and_words(rows: list[list[str]]) -> bool:
    return any(len(set(map(is_number, row))) > 1 for row in rows)


def _is_object(line: str) -> bool:
    return line.lstrip().startswith("{") and syntax.is_json(line.encode())
