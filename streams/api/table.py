"""The processor's own table, in memory, for notebooks and other people's services."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streams.clock import now_ms
from streams.core.batch import Batch
from streams.core.errors import FlipstreamError, SettingError
from streams.core.events import COUNTS, SEQUENCE, Event, Flips, Reject
from streams.core.ledger import Ledger
from streams.core.spans import Spans
from streams.core.standards import Standards
from streams.core.summary import Summary
from streams.core.view import View
from streams.questions import inputs
from streams.questions.inputs import Statistical
from streams.settings import Settings
from streams.wire import mapping
from streams.wire.decoder import Decoder, Records
from streams.wire.encoder import refused_as_rejects
from streams.wire.rules import coin_name
from streams.wire.syntax import Unreadable


class Table:
    """Takes flips and gives summaries. It is not safe to share between threads.

    `rules` gives shell patterns settings of their own; the first match wins.

    >>> table = Table(prior="grid")
    >>> table.add("lab-7", "HHTHHHTHTH")
    >>> table.summary("lab-7").map
    0.7
    """

    def __init__(
        self, *, rules: Mapping[str, Statistical] | None = None, **settings: Unpack[Statistical]
    ) -> None:
        default = inputs.standard_from(settings)
        own = [
            (match, inputs.standard_from(rule, default)) for match, rule in (rules or {}).items()
        ]
        self._ledger = Ledger(Standards(default, own), Settings.max_coins)
        self._decoder = Decoder(mapping.Mapping())

    def add(self, coin: str | int, flips: str | ArrayLike) -> None:
        """One coin's flips in order: text such as "HTTH", or ones and zeros."""
        with _readable():
            if isinstance(flips, str):
                outcomes = self._decoder.rules.bare(flips.encode())
            else:
                bits = _outcomes(flips)
                outcomes = Flips(SEQUENCE, len(bits), 0, np.packbits(bits).tobytes())
        self._apply(Batch.of([Event(_name(coin), outcomes)]))

    def add_counts(self, coin: str | int, heads: int, tails: int) -> None:
        """Flips of unknown order."""
        heads, tails = inputs.counts_of((heads, tails))
        self._apply(Batch.of([Event(_name(coin), Flips(COUNTS, heads + tails, heads))]))

    def add_columns(self, coins: Sequence[str | int] | NDArray[Any], outcomes: ArrayLike) -> None:
        """Many coins' flips in order: a coin and a one or a zero for each flip."""
        kinds, listed = _outcomes(outcomes), np.asarray(coins, object).tolist()
        if len(listed) != len(kinds):
            raise SettingError(f"there are {len(listed):,} coins but {len(kinds):,} outcomes")
        numbers = {coin: number for number, coin in enumerate(dict.fromkeys(listed))}
        coin = np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed))
        self._apply(Batch(Spans.of(list(map(_name, numbers))), coin, kinds, np.arange(len(kinds))))

    def add_events(self, events: Iterable[bytes | str | Mapping[str, Any]]) -> list[Reject]:
        """Events as the processor takes them, as JSON or dicts. Return those not counted."""
        batch = self._decoder.decode(Records.of(Spans.of(list(map(_as_json, events)))))
        refusals = self._ledger.apply(batch, now_ms()).refusals
        return batch.rejects + refused_as_rejects(batch, refusals)

    def summary(self, coin: str | int) -> Summary:
        if (found := self._view().get(_name(coin))) is None:
            raise SettingError(f"the coin {coin!r} is unknown; use one that has been added")
        return found

    def summaries(self) -> list[Summary]:
        """In the order of the coins' first flips."""
        return list(self._view().by_number().each())

    def __iter__(self) -> Iterator[Summary]:
        return iter(self.summaries())

    def __len__(self) -> int:
        return len(self._ledger.table)

    def _apply(self, batch: Batch) -> None:
        if refusals := self._ledger.apply(batch, now_ms()).refusals:
            raise FlipstreamError(f"not every flip was counted: {refusals[0].detail}")

    def _view(self) -> View:
        if self._ledger.table.dirty_count():
            self._ledger.confirm(self._ledger.checkpoint(now_ms()))
        return self._ledger.view


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise SettingError(str(error)) from None


def _name(coin: object) -> bytes:
    with _readable():
        return coin_name(coin.item() if isinstance(coin, np.generic) else coin)


def _outcomes(values: ArrayLike) -> NDArray[np.uint8]:
    return inputs.numbers(values, "an outcome", 1, is_whole=True).ravel().astype(np.uint8)


def _as_json(event: bytes | str | Mapping[str, Any]) -> bytes:
    if isinstance(event, str):
        return event.encode()
    return event if isinstance(event, bytes) else msgspec.json.encode(dict(event))
