"""Many byte strings in one buffer, in a form that kernels can read."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streams.core.native import Bytes, Flags, Ints, kernel, step

PADDING = 48
"""Spare bytes after a buffer's last span, so that kernels may read ahead."""


class Spans(NamedTuple):
    """String `i` is `data[start[i]:stop[i]]`. One that stops before it starts is null."""

    data: Bytes
    start: Ints
    stop: Ints

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> "Spans":
        sizes = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls.cut(b"".join(strings), sizes)

    @classmethod
    def of_nullable(cls, strings: Sequence[bytes | None]) -> "Spans":
        if None not in strings:
            return cls.of(cast(Sequence[bytes], strings))
        spans = cls.of([string or b"" for string in strings])
        spans.start[[string is None for string in strings]] += 1
        return spans

    @classmethod
    def cut(cls, joined: bytes | memoryview | Bytes, sizes: Ints) -> "Spans":
        """Cut a buffer into consecutive strings."""
        stop = np.cumsum(sizes)
        if stop.size and not (sizes.min() >= 0 and max(sizes.max(), stop[-1]) <= len(joined)):
            raise ValueError("the sizes do not fit the buffer")
        return cls(padded(joined), stop - sizes, stop)

    @classmethod
    def nulls(cls, count: int) -> "Spans":
        return cls(padded(b""), np.ones(count, np.int64), np.zeros(count, np.int64))

    @property
    def size(self) -> int:
        return len(self.start)

    def sizes(self) -> Ints:
        sizes: Ints = np.maximum(self.stop - self.start, 0)
        return sizes

    def take(self, which: NDArray[Any] | slice) -> "Spans":
        return Spans(self.data, self.start[which], self.stop[which])

    def get(self, index: int) -> bytes | None:
        start, stop = self.start[index], self.stop[index]
        return self.data[start:stop].tobytes() if start <= stop else None

    def end_with(self, ending: bytes) -> Flags:
        found = self.stop - self.start >= len(ending)
        for back, byte in enumerate(reversed(ending), start=1):
            if found.any():
                found &= self.data.take(self.stop - back, mode="clip") == byte
        return found

    def are_text(self) -> bool:
        """Whether every string is UTF-8."""
        joined = self.joined()
        if joined.max(initial=0) < 0x80:
            return True
        try:
            np.insert(joined, self.sizes().cumsum(), 0).tobytes().decode()
        except UnicodeDecodeError:
            return False
        return True

    def joined(self) -> Bytes:
        """A copy of the strings, end to end."""
        out = np.empty(self.sizes().sum(), np.uint8)
        _join(self, out)
        return out

    def tolist(self) -> list[bytes]:
        """The strings, with each null as an empty one."""
        joined, stops = self.joined().tobytes(), np.cumsum(self.sizes()).tolist()
        return [joined[a:b] for a, b in zip([0, *stops], stops, strict=False)]

    def nullable(self) -> list[bytes | None]:
        strings: list[bytes | None] = list(self.tolist())
        for index in (self.stop < self.start).nonzero()[0].tolist():
            strings[index] = None
        return strings


def padded(content: bytes | memoryview | Bytes) -> Bytes:
    """A copy that may serve as the data of spans."""
    data = np.empty(len(content) + PADDING, np.uint8)
    data[: len(content)] = np.frombuffer(content, np.uint8)
    data[len(content) :] = 0
    return data


@step
def copy_bytes(source: Bytes, start: int, stop: int, target: Bytes, at: int) -> int:
    """Copy `source[start:stop]` to `target[at:]`, and return where the copy ends."""
    size = max(stop - start, 0)
    for i in range(size):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]
    return at + size


@kernel
def _join(spans: Spans, out: Bytes) -> None:
    at = 0
    for i in range(len(spans.start)):
        at = copy_bytes(spans.data, spans.start[i], spans.stop[i], out, at)
