"""Events as JSON again."""

import base64
from itertools import repeat

import msgspec
import numpy as np

from streams.core.batch import Batch
from streams.core.events import COUNTS, NO_SEQ, SEQUENCE, Flips, Reject
from streams.core.figures import Summaries
from streams.core.spans import Spans
from streams.core.table import Refusal
from streams.wire.lines import split_lines
from streams.wire.mapping import STANDARD_MARK

_LETTERS = str.maketrans("10", "HT")
_encode_lines = msgspec.json.Encoder().encode_lines
_MAX_LETTERS = 4096
_SINGLES = (b'"outcome":"T"', b'"outcome":"H"', b"", b"")


def encode_events(batch: Batch, *, marked: bool = True) -> list[bytes]:
    """For each event, the JSON that the default mapping reads as it; if marked, any mapping."""
    coins = [msgspec.json.encode(name.decode()) for name in batch.names.tolist()]
    outcomes = list(map(_SINGLES.__getitem__, batch.kind.tolist()))
    if len(several := np.flatnonzero(batch.kind >= SEQUENCE)):
        for number, event in zip(several.tolist(), batch.take(several).events(), strict=True):
            outcomes[number] = _several(event.outcomes)
    identities = [
        b"" if seq == NO_SEQ else b',"boot":%d,"seq":%d' % (boot, seq)
        for boot, seq in zip(batch.boot.tolist(), batch.seq.tolist(), strict=True)
    ]
    parts = zip(
        map(coins.__getitem__, batch.coin.tolist()),
        outcomes,
        identities or repeat(b""),
        strict=False,
    )
    return list(map((b'{"coin":%b,%b%b' + (STANDARD_MARK if marked else b"}")).__mod__, parts))


def _several(outcomes: Flips) -> bytes:
    kind, flips, heads, bits = outcomes
    if kind == COUNTS:
        return b'"heads":%d,"tails":%d' % (heads, flips - heads)
    if flips > _MAX_LETTERS and flips % 8 == 0:
        return b'"bytes":"%b"' % base64.b64encode(bits)
    digits = f"{int.from_bytes(bits):0{8 * len(bits)}b}"
    return b'"flips":"%b"' % digits[:flips].translate(_LETTERS).encode()


def encode_summaries(summaries: Summaries) -> Spans:
    return split_lines(_encode_lines(summaries.each()))


def refused_as_rejects(batch: Batch, refusals: list[Refusal]) -> list[Reject]:
    """A table never had the bytes of an event that it refuses, so they are written anew."""
    if not refusals:
        return []
    refused = batch.take(np.array([refusal.event for refusal in refusals]))
    if len(refused.seq):
        # These were recorded as seen, so a replay would take them for duplicates.
        refused.seq[[refusal.reason == "too_many_flips" for refusal in refusals]] = NO_SEQ
    positions = zip(refused.place.tolist(), refused.column("index").tolist(), strict=True)
    coins = map(refused.names.tolist().__getitem__, refused.coin.tolist())
    rows = zip(positions, refusals, coins, encode_events(refused), strict=True)
    return [Reject(*at, why.reason, why.detail, coin, value) for at, why, coin, value in rows]
