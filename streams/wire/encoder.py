"""Events as JSON again."""

import base64
from typing import Any

import msgspec
import numpy as np

from streams.core.batch import Batch
from streams.core.events import COUNTS, HEAD, NO_SEQ, SEQUENCE, Event, Reject
from streams.core.table import Refusal

_LETTERS = str.maketrans("10", "HT")
_MAX_LETTERS = 4096


def encode_event(event: Event) -> bytes:
    """The JSON that the default mapping reads as this event."""
    kind, flips, heads, bits = event.outcomes
    fields: dict[str, Any] = {"coin": event.coin.decode()}
    if kind == COUNTS:
        fields |= {"heads": heads, "tails": flips - heads}
    elif kind != SEQUENCE:
        fields["outcome"] = "H" if kind == HEAD else "T"
    elif flips > _MAX_LETTERS and flips % 8 == 0:
        fields["bytes"] = base64.b64encode(bits).decode()
    else:
        fields["flips"] = f"{int.from_bytes(bits):0{8 * len(bits)}b}"[:flips].translate(_LETTERS)
    if event.seq != NO_SEQ:
        fields |= {"boot": event.boot, "seq": event.seq}
    return msgspec.json.encode(fields)


def refused_as_rejects(batch: Batch, refusals: list[Refusal]) -> list[Reject]:
    """A table never had the bytes of an event that it refuses, so they are written anew."""
    if not refusals:
        return []
    refused = batch.take(np.array([refusal.event for refusal in refusals]))
    positions = zip(refused.place.tolist(), refused.column("index").tolist(), strict=True)
    return [
        Reject(*position, refusal.reason, refusal.detail, event.coin, encode_event(event))
        for position, refusal, event in zip(positions, refusals, refused.events(), strict=True)
    ]
