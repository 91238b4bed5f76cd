"""JSON events in a file, read by the decoder that reads them everywhere else."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streams.core.batch import Batch
from streams.core.events import SEQUENCE, Reject
from streams.core.native import Ints
from streams.core.spans import Spans
from streams.files import headings
from streams.files.sides import count_same_side
from streams.files.source import Source
from streams.wire import syntax
from streams.wire.decoder import Decoder, Records
from streams.wire.mapping import Mapping

_VALUES_STUDIED = 100
_OUTCOME_KEYS = {"outcome", "flips", "bytes", "heads", "tails"}


def lines_of(source: Source) -> Iterator[tuple[Spans, Ints]]:
    """The lines that are not empty, and their numbers."""
    for block in source.blocks():
        lines, first = block.lines, block.first_line
        numbers, filled = np.arange(first, first + lines.size), lines.stop > lines.start
        yield (lines, numbers) if filled.all() else (lines.take(filled), numbers[filled])


def read_events(
    values: Iterable[tuple[Spans, Ints]], mapping: Mapping, start: str | None, coin: bytes
) -> Iterator[Batch]:
    reader = None
    for some, lines in values:
        if reader is None or not reader.has_seen_an_event:
            reader = _Reader(some, mapping, start, coin)
        if some.size:
            yield reader.read(some, lines)


class _Reader:
    """Decodes in the way that a file's first values call for."""

    def __init__(self, first: Spans, mapping: Mapping, start: str | None, coin: bytes) -> None:
        objects = list(_objects(first.take(slice(_VALUES_STUDIED)).tolist(), mapping))
        keys = list(dict.fromkeys(key for found in objects for key in found))
        mapping = _with_obvious_fields(mapping, keys)
        self.has_seen_an_event = bool(objects)
        self._keys = keys
        self._decoder = Decoder(mapping)
        # Where events name their coins, one that does not is a fault, not the file's own coin.
        self._key = None if mapping.coin_field or "coin" in keys else coin
        self._start = start
        self._starts = start and Decoder(
            Mapping(
                coin="start",
                outcome_field=start,
                events_field=mapping.events_field,
                heads=mapping.heads,
                tails=mapping.tails,
                void=mapping.void,
            )
        )

    def read(self, values: Spans, lines: Ints) -> Batch:
        records = Records.of(values, self._key)
        batch = self._decoder.decode(records)
        batch.rejects = [r for r in batch.rejects if r.value is None or r.value.strip()]
        if self._starts:
            batch = self._on_same_side(batch, self._starts.decode(records))
        batch.place = lines[batch.place]
        for reject in batch.rejects:
            reject.place = int(lines[reject.place])
            if reject.reason == "no_outcome" and self._keys:
                reject.detail += f"; the file's fields are {', '.join(self._keys[:30])}"
            elif reject.reason == "invalid_json":
                text = (reject.value or b"").decode(errors="replace")
                reject.detail = f"{syntax.shown(text)}: {reject.detail}"
        return batch

    def _on_same_side(self, batch: Batch, starts: Batch) -> Batch:
        starts = starts.take(starts.kind < SEQUENCE)
        own, known = (each.place << 32 | each.column("index") for each in (batch, starts))
        has_start = np.isin(own, known)
        kept = batch.take(has_start)
        count_same_side(kept, starts.kind[known.searchsorted(own[has_start])])
        detail = f"its {syntax.shown(self._start)} is not a side; map it with --heads or --tails"
        lost = batch.place[~has_start].tolist()
        rejects = [Reject(place, 0, "unknown_outcome", detail, None, None) for place in lost]
        kept.rejects = sorted(batch.rejects + rejects, key=lambda reject: reject.place)
        return kept


def _objects(values: list[bytes], mapping: Mapping) -> Iterator[dict[str, Any]]:
    split = syntax.splitter(mapping.events_field)
    for value in values:
        with suppress(syntax.Unreadable):
            for part in (split(value) or [value])[:_VALUES_STUDIED]:
                if isinstance(found := syntax.parse(msgspec.json.decode, part), dict):
                    yield found


def _with_obvious_fields(mapping: Mapping, keys: list[str]) -> Mapping:
    """Find fields by the names that a table's columns are found by, if the usual are absent."""
    chosen = mapping.chosen_paths()
    keys = [key for key in keys if "." not in key and key not in chosen.values()]
    found: dict[str, str] = {}
    roles = [] if "coin" in keys or "coin" in chosen else ["coin"]
    if not (_OUTCOME_KEYS & {*keys} or _OUTCOME_KEYS & chosen.keys()):
        roles += ["heads", "tails"] if "heads" in map(headings.plain, keys) else ["outcome"]
    for role in roles:
        if (column := headings.obvious_column(keys, role)) is not None:
            found[f"{role}_field"] = keys[column]
    return msgspec.structs.replace(mapping, **found)
