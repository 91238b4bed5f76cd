"""A cache of the shapes of events, which knows no field names and no spellings.

A template is the literal bytes around an event's scalars, which are its holes. Bytes that
match it are valid JSON of the same structure, so each field is in the same hole.
"""

import re
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from streams.core.names import same_bytes
from streams.core.native import Bytes, Ints, kernel, step
from streams.core.spans import Spans
from streams.wire import syntax
from streams.wire.mapping import ROLES
from streams.wire.tokens import NO_MATCH, scan_scalar

MAX_TEMPLATES = 32
MAX_HOLES = 256

_KEY_OR_SCALAR = re.compile(
    rb"%b\s*:|(?P<scalar>%b|-?\d[\d.eE+-]*|true|false)" % (syntax.STRING, syntax.STRING)
)
_UNUSED, _END = len(ROLES), -1


class Template(NamedTuple):
    literals: tuple[bytes, ...]
    roles: tuple[int, ...]
    """For the hole after each literal but the last, its number in ROLES, or _UNUSED."""

    @property
    def form(self) -> frozenset[str]:
        return frozenset(ROLES[role] for role in self.roles if role != _UNUSED)


def template_of(value: bytes, fields: Callable[[bytes], dict[str, Any]]) -> Template | None:
    """The template of a valid object. `fields` is asked about a copy with numbered holes."""
    body = syntax.unwrap(value)
    scalars = [match.span() for match in _KEY_OR_SCALAR.finditer(body) if match["scalar"]]
    if len(scalars) > MAX_HOLES:
        return None
    starts, stops = [0, *(stop for _, stop in scalars)], [*(start for start, _ in scalars), None]
    first, *literals = (body[start:stop] for start, stop in zip(starts, stops, strict=True))
    holes = fields(first + b"".join(b"%d%b" % hole for hole in zip(count(), literals)))
    if not all(type(hole) is int for hole in holes.values()):
        return None
    roles = {hole: ROLES.index(role) for role, hole in holes.items()}
    wrapping = value[: len(value) - len(body)]
    return Template(
        (wrapping + first, *literals), tuple(roles.get(n, _UNUSED) for n in range(len(literals)))
    )


class Matches(NamedTuple):
    template: Ints
    """For each value, the number of its template, or NO_MATCH."""
    tokens: dict[str, Spans]
    """By role. Only those of a value's own template mean anything."""


class Templates:
    def __init__(self) -> None:
        self.all: list[Template] = []
        self._compile()

    def add(self, template: Template) -> bool:
        """Keep a template, if it is new and there is room."""
        if template in self.all or len(self.all) == MAX_TEMPLATES:
            return False
        self.all.append(template)
        self._compile()
        return True

    def make_room(self, matches: Matches) -> bool:
        """If full, drop the templates that matched nothing. That renumbers the rest."""
        if len(self.all) < MAX_TEMPLATES:
            return False
        self.all = [self.all[number] for number in np.unique(matches.template) if number >= 0]
        self._compile()
        return len(self.all) < MAX_TEMPLATES

    def match(self, values: Spans) -> Matches:
        numbers = np.empty(values.size, np.int64)
        starts, stops = np.empty((2, _UNUSED, values.size), np.int64)
        _match(values, self._literals, self._pieces, self._first_pieces, numbers, starts, stops)
        return Matches(
            numbers, {role: Spans(values.data, starts[n], stops[n]) for n, role in enumerate(ROLES)}
        )

    def _compile(self) -> None:
        literals = Spans.of([literal for template in self.all for literal in template.literals])
        roles = np.array([role for template in self.all for role in (*template.roles, _END)], int)
        self._literals = literals.data
        self._pieces = np.stack([literals.start, literals.sizes(), roles], axis=1)
        self._first_pieces = np.cumsum([0, *(len(t.literals) for t in self.all)])[:-1].copy()


@kernel
def _match(
    values: Spans,
    literals: Bytes,
    pieces: Ints,
    first_pieces: Ints,
    numbers: Ints,
    starts: Ints,
    stops: Ints,
) -> None:
    template = 0
    for i in range(np.uint64(len(numbers))):
        numbers[i] = NO_MATCH
        # Beginning with the one that matched last.
        for _ in range(len(first_pieces)):
            if _fits(values, i, literals, pieces, first_pieces[template], starts, stops):
                numbers[i] = template
                break
            template = template + 1 if template + 1 < len(first_pieces) else 0


@step
def _fits(
    values: Spans, i: int, literals: Bytes, pieces: Ints, first: int, starts: Ints, stops: Ints
) -> bool:
    at, end = values.start[i], values.stop[i]
    piece = np.uint64(first)
    while True:
        literal, size, role = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        if at + size > end or not same_bytes(values.data, at, literals, literal, size):
            return False
        at += size
        if role == _END:
            return at == end  # type: ignore[no-any-return]
        stop = scan_scalar(values.data, at, end)
        if stop == NO_MATCH:
            return False
        if role != _UNUSED:
            starts[np.uint64(role), i], stops[np.uint64(role), i] = at, stop
        at, piece = stop, piece + np.uint64(1)
