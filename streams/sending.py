"""Sending events so that a retry never doubles a flip."""

import logging
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streams import live
from streams.core.batch import Batch
from streams.core.errors import Unavailable, Unreached
from streams.core.events import NO_SEQ, SEQUENCE, Flips
from streams.core.names import Names
from streams.core.native import Ints, grown, kernel
from streams.settings import Settings

log = logging.getLogger(__name__)

_EVENTS_AT_A_TIME = 100_000
_MAX_FLIPS = 800_000
_FIRST_CONTACT_SECONDS = 5
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.1, 2.0


class Sent(NamedTuple):
    events: int
    flips: int


class Stamper:
    """Gives each event that has no identity a boot of ours, and its coin's next seq."""

    def __init__(self) -> None:
        self._boot = secrets.randbits(53)  # Every JSON reader on the way keeps this exact.
        self._names = Names()
        self._next_seq = np.zeros(0, np.int64)

    def stamp(self, batch: Batch) -> None:
        numbers = self._names.add(batch.names)[batch.coin]
        self._next_seq = grown(self._next_seq, len(self._names))
        batch.boot, batch.seq = batch.column("boot").copy(), batch.column("seq").copy()
        batch.boot[batch.seq == NO_SEQ] = self._boot
        _number(numbers, self._next_seq, batch.seq)


@kernel
def _number(coin: Ints, next_seq: Ints, seq: Ints) -> None:
    for i in range(len(seq)):
        if seq[i] == NO_SEQ:
            seq[i] = next_seq[coin[i]]
            next_seq[coin[i]] += 1


def send(settings: Settings, batches: Iterable[Batch]) -> Sent:
    """Deliver each batch before taking the next. Once one has arrived, outages are waited out."""
    stamper, events, flips = Stamper(), 0, 0
    with live.connect(settings) as connection:
        for batch in batches:
            for start in range(0, len(batch), _EVENTS_AT_A_TIME):
                part = _shortened(batch.take(slice(start, start + _EVENTS_AT_A_TIME)))
                stamper.stamp(part)
                _deliver(connection, part, is_first=not events)
                events += len(part)
                flips += sum(np.where(part.kind < SEQUENCE, 1, part.column("flips")).tolist())
    return Sent(events, flips)


def _shortened(batch: Batch) -> Batch:
    """Cut sequences to fit in a Kafka record. One that has an identity must stay whole."""
    if not ((batch.kind == SEQUENCE) & (batch.column("flips") > _MAX_FLIPS)).any():
        return batch
    events = []
    for event in batch.events():
        kind, flips, _, bits = event.outcomes
        if kind != SEQUENCE or event.seq != NO_SEQ:
            events.append(event)
            continue
        for start in range(0, flips, _MAX_FLIPS):
            piece = Flips(
                kind, min(flips - start, _MAX_FLIPS), 0, bits[start // 8 :][: _MAX_FLIPS // 8]
            )
            events.append(event._replace(outcomes=piece))
    return Batch.of(events)


def _deliver(connection: live.Connection, batch: Batch, *, is_first: bool) -> None:
    began, wait = time.monotonic(), _FIRST_RETRY_SECONDS
    while True:
        try:
            return connection.send(batch)
        except Unavailable as error:
            # Giving up on what may have been stored would invite a second run, which doubles it.
            is_first = is_first and isinstance(error, Unreached)
            if is_first and time.monotonic() - began > _FIRST_CONTACT_SECONDS:
                raise
            if not is_first and wait == _FIRST_RETRY_SECONDS:
                log.warning("%s; trying until it is back", str(error).partition(";")[0])
        time.sleep(wait)
        wait = min(2 * wait, _MAX_RETRY_SECONDS)
