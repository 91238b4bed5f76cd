"""A hash table that numbers byte strings, a whole column at a time."""

import secrets

import numpy as np

from streams.core.native import (
    Bytes,
    Ints,
    Words,
    first_bytes,
    folded_product,
    grown,
    kernel,
    step,
    word_at,
)
from streams.core.spans import PADDING, Spans, copy_bytes

MISSING = -1

# Secret, so that nobody can choose names that collide.
_SEEDS = np.frombuffer(secrets.token_bytes(16), np.uint64).copy()
# A slot is zero, or holds 31 bits of hash above a string's number plus one.
_NUMBER_BITS = 32
_NUMBER_MASK = (1 << _NUMBER_BITS) - 1
# At most this share of the slots is used. Small tables are sparser, which spares
# the mispredicted branch of a second probe.
_SPARSE_SLOTS = 1 << 15
_LOAD, _SPARSE_LOAD = 2, 16


class Names:
    """Distinct strings, numbered from zero in the order of their first appearance.

    >>> Names().add(Spans.of([b"b", b"a", b"b"])).tolist()
    [0, 1, 0]
    """

    def __init__(self) -> None:
        self._count = 0
        self._data = np.zeros(1024, np.uint8)
        self._bounds = np.zeros(65, np.int64)
        self._slots = np.zeros(1024, np.int64)

    def __len__(self) -> int:
        return self._count

    @property
    def spans(self) -> Spans:
        count = self._count
        return Spans(self._data, self._bounds[:count], self._bounds[1 : count + 1])

    def add(self, strings: Spans) -> Ints:
        """Each string's number, given to it now if it had none."""
        numbers, done = np.empty(strings.size, np.int64), 0
        while (done := self._look_up(strings, numbers, done, add=True)) < strings.size:
            self._make_room(int(strings.stop[done] - strings.start[done]))
        return numbers

    def find(self, strings: Spans) -> Ints:
        """Each string's number, or MISSING."""
        numbers = np.empty(strings.size, np.int64)
        self._look_up(strings, numbers, 0, add=False)
        return numbers

    def _look_up(self, strings: Spans, numbers: Ints, first: int, *, add: bool) -> int:
        table = self._data, self._bounds, self._slots
        done, self._count = _look_up(*table, self._count, _SEEDS, strings, first, add, numbers)
        return done

    def _make_room(self, size: int) -> None:
        self._data = grown(self._data, self._bounds[self._count] + max(size, 0) + PADDING)
        if self._count == len(self._bounds) - 1:
            capacity = self._count * (4 if self._count < _SPARSE_SLOTS else 2)
            self._bounds = np.pad(self._bounds, (0, capacity - self._count))
            size = max(capacity * _LOAD, min(capacity * _SPARSE_LOAD, _SPARSE_SLOTS))
            old, self._slots = self._slots, np.zeros(size, np.int64)
            _move_slots(old, self._slots)


def distinct(strings: Spans) -> tuple[Spans, Ints]:
    """The distinct strings, and which of them each string is."""
    names = Names()
    numbers = names.add(strings)
    return names.spans, numbers


@step
def _hash(data: Bytes, start: int, size: int, seeds: Words) -> int:
    """31 bits, from a folded multiplication per 16 bytes, in the manner of wyhash."""
    state = seeds[0] + np.uint64(size)
    for at in range(0, size, 16):
        low = first_bytes(word_at(data, start + at), size - at)
        high = first_bytes(word_at(data, start + at + 8), size - at - 8)
        state = folded_product(low ^ seeds[1], high ^ state)
    return np.int64(folded_product(state, seeds[1]) >> np.uint64(33))  # type: ignore[return-value]


@step
def same_bytes(one: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    """Compare two padded buffers, a word at a time."""
    at = 0
    while size - at > 8:
        if word_at(one, start + at) != word_at(other, other_start + at):
            return False
        at += 8
    return not first_bytes(word_at(one, start + at) ^ word_at(other, other_start + at), size - at)


@kernel
def _look_up(
    data: Bytes,
    bounds: Ints,
    slots: Ints,
    count: int,
    seeds: Words,
    strings: Spans,
    first: int,
    add: bool,
    numbers: Ints,
) -> tuple[int, int]:
    """Number strings from `first` until one does not fit. Return where, and the new count."""
    mask = len(slots) - 1
    for i in range(first, len(numbers)):
        start = strings.start[i]
        size = max(strings.stop[i] - start, 0)
        hashed = _hash(strings.data, start, size, seeds)
        slot = hashed & mask
        while True:
            number = (slots[slot] & _NUMBER_MASK) - 1
            if number == MISSING or (
                slots[slot] >> _NUMBER_BITS == hashed
                and bounds[number + 1] - bounds[number] == size
                and same_bytes(data, bounds[number], strings.data, start, size)
            ):
                break
            slot = (slot + 1) & mask
        if number == MISSING and add:
            if count + 1 == len(bounds) or bounds[count] + size + PADDING > len(data):
                return i, count
            bounds[count + 1] = copy_bytes(strings.data, start, start + size, data, bounds[count])
            number, count = count, count + 1
            slots[slot] = hashed << _NUMBER_BITS | count
        numbers[i] = number
    return len(numbers), count


@kernel
def _move_slots(old: Ints, new: Ints) -> None:
    mask = len(new) - 1
    for entry in old:
        if entry:
            slot = entry >> _NUMBER_BITS & mask
            while new[slot]:
                slot = (slot + 1) & mask
            new[slot] = entry
