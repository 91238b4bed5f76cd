"""Where bytes come from: a file, a pipe or a serial device, with or without gzip."""

import codecs
import gzip
import io
import logging
import os
import select
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from streams.core.errors import FlipstreamError
from streams.core.spans import Spans
from streams.files import devices
from streams.terminal import printable
from streams.wire.lines import split_lines
from streams.wire.syntax import shown

log = logging.getLogger(__name__)

STDIN = "-"
BLOCK_BYTES = 1 << 20
"""Enough to spread the interpreter's work thinly, and few enough to stay in the cache."""
MAX_LINE_BYTES = 16 << 20
"""For a line, a row of a table, or one value in a JSON document."""
_GATHER_SECONDS = 0.05
"""How long bytes from a slow pipe wait for others to share their batch."""
_GZIP = b"\x1f\x8b\x08"


@dataclass
class Block:
    """Whole lines."""

    content: bytes
    first_line: int

    @cached_property
    def lines(self) -> Spans:
        return split_lines(self.content)

    @cached_property
    def size(self) -> int:
        """How many lines there are, without the cost of finding each where that can be spared."""
        if "lines" in vars(self) or not self.content.endswith(b"\n"):
            return self.lines.size
        data = np.frombuffer(self.content, np.uint8)
        is_feed = data == ord("\n")
        if b"\r" in self.content and ((data[:-1] == ord("\r")) > is_feed[1:]).any():
            return self.lines.size
        return int(np.count_nonzero(is_feed))

    def show(self, line: int) -> str:
        return shown((self.lines.get(line - self.first_line) or b"").decode(errors="replace"))


class Source:
    """Bytes that are read once, in chunks. Their start can be looked at first."""

    def __init__(self, label: str, chunks: Iterator[bytes], *, is_live: bool = False) -> None:
        self.label = label
        self.is_live = is_live
        """Whether the next chunk may be long in coming, so that nothing should wait for it."""
        self.is_serial = False
        self.head = b""
        self.is_all_in_head = False
        self._chunks = chunks

    def extend_head(self) -> bool:
        """Look at one more chunk, if there is one."""
        more = next(self._chunks, b"")
        self.head += more
        self.is_all_in_head = not more
        return bool(more)

    def chunks(self) -> Iterator[bytes]:
        return chain([self.head] if self.head else [], self._chunks)

    def blocks(self, cut_long_line: Callable[[bytes], int] = lambda _: 0) -> Iterator[Block]:
        """`cut_long_line` says how much of an unfinished line can be read without its end."""
        line, rest, ended_in_return = 1, b"", False
        for chunk in self.chunks():
            content = rest + chunk
            if ended_in_return:
                content = content.removeprefix(b"\n")
            if line == 1:
                content = content.removeprefix(codecs.BOM_UTF8)
            whole = self._end_of_last_line(content)
            cut = whole or cut_long_line(content)
            content, rest = content[:cut], content[cut:]
            ended_in_return = content.endswith(b"\r")
            if content:
                yield (block := Block(content, line))
                line += block.size if whole else 0
            if len(rest) > MAX_LINE_BYTES:
                raise self.error(f"it is longer than {MAX_LINE_BYTES >> 20} MiB; split it", line)
        if rest and self.is_serial:
            log.warning(self.describe("skipped, as it was not finished", line))
        elif rest:
            yield Block(rest, line)

    def _end_of_last_line(self, content: bytes) -> int:
        feed = content.rfind(b"\n") + 1
        # A file's last return may be the start of a longer line ending.
        after = content[feed:] if self.is_live else content[feed:].rstrip(b"\r")
        return feed + after.rfind(b"\r") + 1

    def error(self, detail: str, line: int | None = None) -> FlipstreamError:
        return FlipstreamError(self.describe(detail, line))

    def describe(self, detail: str, line: int | None = None) -> str:
        return printable(f"{self.label}{'' if line is None else f', line {line}'}: {detail}")


def can_be_read_twice(path: str) -> bool:
    """True also of a path that cannot be read at all, so that a first reading says why."""
    is_stream = Path(path).is_fifo() or Path(path).is_char_device() or Path(path).is_socket()
    return not (path in (STDIN, "/dev/stdin") or is_stream)


@contextmanager
def open_source(
    path: str,
    *,
    is_packed: bool = False,
    baud: int | None = None,
    promptly: bool = False,
    advance: Callable[[float], None] = lambda _: None,
) -> Iterator[Source]:
    """`advance` is told how many more of a file's bytes have been read."""
    label = "standard input" if path == STDIN else path
    if path != STDIN and devices.is_serial(path, baud):
        with devices.listen(path, baud) as heard:
            source = Source(label, heard, is_live=True)
            source.is_serial = True
            yield source
        return
    with ExitStack() as stack:
        with _explained(label):
            opened = sys.stdin.fileno() if path == STDIN else path
            file = stack.enter_context(open(opened, "rb", closefd=path != STDIN))
            # Packed bits can begin with any bytes.
            is_gzip = path.lower().endswith(".gz") or (
                not is_packed and file.peek().startswith(_GZIP)
            )
        is_live = promptly and not is_gzip and (not file.seekable() or os.isatty(file.fileno()))
        yield Source(label, _chunks(label, file, is_gzip, is_live, advance), is_live=is_live)


def _chunks(
    label: str,
    file: io.BufferedReader,
    is_gzip: bool,
    is_live: bool,
    advance: Callable[[float], None],
) -> Iterator[bytes]:
    read = gzip.GzipFile(fileobj=file).read if is_gzip else file.read
    position = 0
    with _explained(label):
        while chunk := _gather(file) if is_live else read(BLOCK_BYTES):
            if file.seekable():
                advance(file.tell() - position)
                position = file.tell()
            yield chunk


def _gather(pipe: io.BufferedReader) -> bytes:
    """Wait for some bytes, and add those that follow closely."""
    gathered = bytearray(more := pipe.read1(BLOCK_BYTES))
    deadline = time.monotonic() + _GATHER_SECONDS
    while more and len(gathered) < BLOCK_BYTES:
        wait = deadline - time.monotonic()
        if wait <= 0 or not select.select([pipe], [], [], wait)[0]:
            break
        gathered += (more := pipe.read1(BLOCK_BYTES))
    return bytes(gathered)


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FlipstreamError(f"{label} is not a whole gzip file: {error}") from None
    except OSError as error:
        raise FlipstreamError(f"cannot read {printable(label)}: {error.strerror}") from None
