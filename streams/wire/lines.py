"""Lines, however they end."""

import numpy as np

from streams.core.native import Bytes, Ints, byte_at, kernel, word_at
from streams.core.spans import Spans, padded
from streams.wire.tokens import bytes_below, first_marked

_LF, _CR = b"\n\r"


def split_lines(content: bytes | memoryview) -> Spans:
    r"""Each line without its ending, which is LF after any number of CRs, or a lone CR.

    >>> split_lines(b"a\r\r\n\nb\rc").tolist()
    [b'a', b'', b'b', b'c']
    """
    data, size = padded(content), len(content)
    capacity = size // 8 + 1  # What is not used is never given memory.
    while True:
        starts, stops = np.empty((2, capacity), np.int64)
        count = _find_lines(data, size, starts, stops)
        if count <= capacity:
            return Spans(data, starts[:count], stops[:count])
        capacity = count


@kernel
def _find_lines(data: Bytes, size: int, starts: Ints, stops: Ints) -> int:
    """Return how many lines there are, having noted as many as fit."""
    start = count = lone_until = 0
    while start < size:
        stop = start
        while stop < size:
            ordinary = first_marked(bytes_below(word_at(data, stop), _CR + 1))
            stop += ordinary
            if ordinary < 8:
                if byte_at(data, stop) == _LF or byte_at(data, stop) == _CR:
                    break
                stop += 1
        if count < len(starts):
            starts[count], stops[count] = start, min(stop, size)
        count, start = count + 1, stop + 1
        if lone_until <= stop < size and byte_at(data, stop) == _CR:
            lone_until = stop
            while byte_at(data, lone_until) == _CR:
                lone_until += 1
            if byte_at(data, lone_until) == _LF:
                start = lone_until + 1
    return count
