"""A sheet of an .xlsx workbook as CSV, one line to a row, for the other readers."""

import csv
import io
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from streams.files.cells import WAS_A_NUMBER
from streams.files.source import Source
from streams.wire.syntax import shown

log = logging.getLogger(__name__)

MAGIC = b"PK\x03\x04"
MAX_WORKBOOK_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
_ROWS_AT_A_TIME = 10_000
_BINARY_DIGITS = re.compile(r"1[01]+")


def open_sheet(source: Source, name: str | None, holds_data: Callable[[Source], bool]) -> Source:
    """The sheet of that name, or else the only one that holds data."""
    sheets = {sheet.title: sheet for sheet in _load(source).worksheets}
    listed = ", ".join(map(shown, sheets))
    if name is not None and name not in sheets:
        raise source.error(f"it has no sheet {shown(name)}; give --sheet one of {listed}")

    def opened(title: str) -> Source:
        label = f"{source.label}, sheet {shown(title)}" if len(sheets) > 1 else source.label
        return Source(label, _as_csv(sheets[title], source))

    if name is None:
        filled = [title for title in sheets if _is_filled(opened(title))]
        if not filled:
            raise source.error("it is empty")
        found = filled if len(filled) == 1 else [t for t in filled if holds_data(opened(t))]
        if len(found) > 1:
            rivals = ", ".join(map(shown, found))
            raise source.error(f"the sheets {rivals} each hold data; choose one with --sheet")
        name = (found or filled)[0]
        if found and len(filled) > 1:
            log.info(source.describe(f"of the sheets {listed}, reading {shown(name)}"))
    return opened(name)


def _is_filled(sheet: Source) -> bool:
    return any(chunk.strip(b',"\n') for chunk in sheet.chunks())


def _load(source: Source) -> Any:
    import openpyxl

    content = io.BytesIO()
    for chunk in source.chunks():
        content.write(chunk)
        if content.tell() > MAX_WORKBOOK_BYTES:
            raise source.error(f"it is over {MAX_WORKBOOK_BYTES >> 20} MiB; save it as CSV")
    with _explained(source):
        if sum(part.file_size for part in zipfile.ZipFile(content).filelist) > MAX_UNPACKED_BYTES:
            raise source.error(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; save it as CSV")
        return openpyxl.load_workbook(content, read_only=True, data_only=True)


def _as_csv(sheet: Any, source: Source) -> Iterator[bytes]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would hide rows.
    rows = sheet.iter_rows(values_only=True)
    while True:
        text = io.StringIO()
        with _explained(source):
            cells = (map(_as_text, row) for row in islice(rows, _ROWS_AT_A_TIME))
            csv.writer(text, lineterminator="\n").writerows(cells)
        if not text.tell():
            return
        yield text.getvalue().encode()


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value)
    return text + WAS_A_NUMBER if _BINARY_DIGITS.fullmatch(text) else text


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        # openpyxl warns of styles and extensions that it would lose in saving.
        with warnings.catch_warnings(action="ignore"):
            yield
    except (zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, ValueError) as error:
        raise source.error(f"it is not a whole .xlsx workbook ({error}); save it as CSV") from None
