"""JSON that is not one value to a line: long arrays, and indented objects."""

import codecs
from collections.abc import Iterator

import numpy as np

from streams.core.native import Bytes, Ints, byte_at, kernel, step
from streams.core.spans import Spans, padded
from streams.files.source import MAX_LINE_BYTES, Source

_QUOTE, _BACKSLASH, _COMMA, _FEED, _SPACE = b'"\\,\n '
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_UNFINISHED = -1


def read_values(source: Source) -> Iterator[tuple[Spans, Ints]]:
    """Each value outside an array and each element of one, with the line that it starts on.

    Only their ends are found here. Whether they are valid is for the decoder to say.
    """
    rest, line, is_in_array = b"", 1, False
    for chunk in source.chunks():
        content = (rest + chunk).removeprefix(codecs.BOM_UTF8)
        data = padded(content)
        starts, stops, lines = np.empty((3, len(content)), np.int64)
        count, done, line, is_in_array = _find_values(
            data, len(content), line, is_in_array, starts, stops, lines
        )
        yield Spans(data, starts[:count], stops[:count]), lines[:count]
        rest = content[done:]
        if len(rest) > MAX_LINE_BYTES:
            raise source.error(
                f"a value is not closed within {MAX_LINE_BYTES >> 20} MiB; "
                "save the events as one array, or one to a line",
                line,
            )
    if is_in_array or rest.startswith((b"{", b'"')):
        raise source.error("the JSON is never closed, so the file may have been cut short", line)
    if rest:
        yield Spans.of([rest]), np.array([line])


@kernel
def _find_values(
    data: Bytes, size: int, line: int, is_in_array: bool, starts: Ints, stops: Ints, lines: Ints
) -> tuple[int, int, int, bool]:
    """Return how many whole values there are, and the place and the state after them."""
    count = at = 0
    while at < size:
        byte = byte_at(data, at)
        if byte == (_CLOSE_ARRAY if is_in_array else _OPEN_ARRAY):
            is_in_array = not is_in_array
        elif byte == _FEED:
            line += 1
        elif not _is_gap(byte):
            stop, feeds = _end_of_value(data, at, size)
            if stop == _UNFINISHED:
                break
            starts[count], stops[count], lines[count] = at, stop, line
            count, line, at = count + 1, line + feeds, stop - 1
        at += 1
    return count, at, line, is_in_array


@step
def _is_gap(byte: int) -> bool:
    return byte in (_COMMA, _SPACE) or ord("\t") <= byte <= ord("\r")


@step
def _end_of_value(data: Bytes, start: int, size: int) -> tuple[int, int]:
    """Where it stops, which is after `start`, and how many line feeds it holds."""
    depth = feeds = 0
    at = start
    while at < size:
        byte = byte_at(data, at)
        if not depth and at > start and (_is_gap(byte) or byte == _CLOSE_ARRAY):
            return at, feeds
        at += 1
        if byte == _QUOTE:
            while at < size and byte_at(data, at) != _QUOTE:
                at += 2 if byte_at(data, at) == _BACKSLASH else 1
            at += 1
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if depth <= 0:
                return at, feeds
        elif byte == _FEED:
            feeds += 1
    return _UNFINISHED, 0
