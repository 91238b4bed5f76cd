"""A table's lines to columns of cells: by Arrow where they are regular, and by `csv` otherwise."""

import csv
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streams.core.events import Reject
from streams.core.native import Ints
from streams.core.spans import Spans, padded
from streams.files.layout import Layout, split_cells, trimmed
from streams.files.source import MAX_LINE_BYTES, Block, Source

FEW_LINES = 1000
"""Below this many, `csv` is done before Arrow is imported."""


class Rows(NamedTuple):
    """Rows that are not empty. A cell may have space around it."""

    cells: dict[str, Spans]
    """By role."""
    lines: Ints
    rejects: list[Reject]
    block: Block

    def row(self, n: int) -> dict[str, bytes]:
        return {role: cells.get(n) or b"" for role, cells in self.cells.items()}


def read_rows(source: Source, layout: Layout) -> Iterator[Rows]:
    unfinished: Block | None = None
    for block in source.blocks():
        if unfinished:
            block = Block(unfinished.content + block.content, unfinished.first_line)
        if layout.first_line >= block.first_line + block.size:
            continue
        if layout.first_line > block.first_line:
            block = _from_line(block, layout.first_line)
        rows = _by_arrow(block, layout) if block.size >= FEW_LINES else None
        rows, unfinished = (rows, None) if rows else _by_csv(block, layout)
        yield rows
        if unfinished and len(unfinished.content) > MAX_LINE_BYTES // 2:
            break
    if unfinished:
        raise source.error("a quote opens and is never closed", unfinished.first_line)


def _from_line(block: Block, line: int) -> Block:
    return Block(block.content[block.lines.start[line - block.first_line] :], line)


def _by_csv(block: Block, layout: Layout) -> tuple[Rows, Block | None]:
    """Also returns the lines of a last row whose quote is still open."""
    # Bytes that are not UTF-8 matter only in the cells that are used.
    texts = (line.decode(errors="surrogateescape") + "\n" for line in block.lines.tolist())
    reader = split_cells(texts, layout.separator, strict=True)
    rows, lines, rejects, unfinished = [], [], [], None
    while reader.line_num < block.size:
        line, fault = block.first_line + reader.line_num, None
        try:
            cells = next(reader)
        except csv.Error as error:
            if "end of data" in str(error):
                unfinished = _from_line(block, line)
                break
            last = block.first_line + reader.line_num - 1
            fault = "its quotes do not pair up" + f" by line {last}" * (last > line)
        else:
            filled = trimmed(cells)
            if not filled or filled == layout.header:
                continue
            # Between runs of spaces, there is no telling which cell is the missing one.
            if len(filled) > layout.width or (
                layout.separator == " " and len(cells) < layout.width
            ):
                fault = f"it has {len(filled)} cells, where the table has {layout.width} columns"
        if fault:
            rejects.append(
                Reject(line, 0, "wrong_shape", f"{block.show(line)}: {fault}", None, None)
            )
        else:
            rows.append(cells + [""] * (layout.width - len(cells)))
            lines.append(line)
    columns = {
        role: Spans.of([row[n].encode(errors="surrogateescape") for row in rows])
        for role, n in layout.columns.items()
    }
    return Rows(columns, np.array(lines, np.int64), rejects, block), unfinished


def _by_arrow(block: Block, layout: Layout) -> Rows | None:
    """None unless each line is one row of the right width, which `csv` would read the same."""
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import csv as arrow

    content, separator = _for_arrow(block, layout), layout.separator.encode()
    if content is None:
        return None
    first_line = content[: content.find(b"\n") + 1 or None].splitlines()[0]
    spare = max(first_line.count(separator) + 1 - layout.width, 0) * first_line.endswith(separator)
    names = list(map(str, range(layout.width + spare)))
    used = sorted({*map(str, layout.columns.values()), *names[layout.width :]})
    try:
        table = arrow.read_csv(
            pyarrow.py_buffer(content),
            arrow.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            arrow.ParseOptions(
                delimiter=layout.separator, ignore_empty_lines=False, newlines_in_values=True
            ),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(used, pyarrow.large_binary()), include_columns=used
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    size = block.size
    if table.num_rows != size + (b'"' in content):
        return None
    columns = {int(name): _spans(table[name], size) for name in used}
    if any(cells.stop[-1] for n, cells in columns.items() if n >= layout.width):
        return None
    cells = {role: columns[n] for role, n in layout.columns.items()}
    rows = Rows(cells, np.arange(block.first_line, block.first_line + size), [], block)
    return _without_empty(rows, block, layout)


def _for_arrow(block: Block, layout: Layout) -> bytes | None:
    content = block.content
    if b"\r" in content and b"\r\r" in content:
        content = content.replace(b"\r\r\n", b"\r\n")
        if b"\r\r" in content:
            return None
    if b'"' in content:
        if layout.separator == " " or b' "' in content:
            return None
        # One more row, which a quote that is left open would swallow.
        return content + (b"\r\n" if content.endswith((b"\r", b"\n")) else b"\n\n")
    if layout.separator == " ":
        content = content.replace(b"\t", b" ").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
        content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    return content or None


def _spans(column: Any, size: int) -> Spans:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, size + 1).copy()
    return Spans(padded(memoryview(data or b"").cast("B")), bounds[:-1], bounds[1:])


def _without_empty(rows: Rows, block: Block, layout: Layout) -> Rows:
    """Leave out empty rows, and the header where files were joined end to end."""
    role, cells = next(iter(rows.cells.items()))
    first_bytes, sizes = cells.data[cells.start], cells.stop - cells.start
    suspect = (sizes == 0) | (first_bytes <= ord(" "))
    if layout.columns[role] < len(layout.header):
        name = layout.header[layout.columns[role]].encode()
        same = np.flatnonzero(sizes == len(name))
        for at, byte in enumerate(name):
            same = same[cells.data[cells.start[same] + at] == byte]
        suspect[same] = True
    if not len(which := np.flatnonzero(suspect)):
        return rows
    texts = (line.decode(errors="replace") for line in block.lines.take(which).tolist())
    filled = map(trimmed, split_cells(texts, layout.separator, strict=False))
    suspect[which] = [row in ([], layout.header) for row in filled]
    kept = {role: cells.take(~suspect) for role, cells in rows.cells.items()}
    return rows._replace(cells=kept, lines=rows.lines[~suspect])
