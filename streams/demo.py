"""A small fleet with one of every kind of trouble."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from streams.backend import Backend
from streams.core.errors import Unavailable

_TICK_SECONDS = 0.1
_FLIPS_PER_TICK = 40
_DRIFT_SECONDS = 20
_SILENT_FROM_SECONDS = 5


class _Coin(NamedTuple):
    name: str
    bias: Callable[[float], float] = lambda seconds: 0.5
    stickiness: float = 0.0
    """The chance that a flip just repeats the one before."""
    lifetime_seconds: float = np.inf


_FLEET = [
    *(_Coin(f"fair-{number:02}") for number in range(1, 13)),
    _Coin("biased-heads", lambda seconds: 0.62),
    _Coin("biased-tails", lambda seconds: 0.3),
    _Coin("borderline", lambda seconds: 0.55),
    _Coin("drifting", lambda seconds: 0.68 if seconds // _DRIFT_SECONDS % 2 else 0.5),
    _Coin("sticky", stickiness=0.5),
    _Coin("silent", lifetime_seconds=_SILENT_FROM_SECONDS),
]


async def feed(backend: Backend) -> None:
    generator, began = np.random.default_rng(), time.monotonic()
    while True:
        seconds = time.monotonic() - began
        alive = (coin for coin in _FLEET if seconds < coin.lifetime_seconds)
        with suppress(Unavailable):
            await backend.accept([_event(c, seconds, generator) for c in alive], None, "demo")
        await asyncio.sleep(_TICK_SECONDS)


def _event(coin: _Coin, seconds: float, generator: np.random.Generator) -> bytes:
    is_head = generator.random(_FLIPS_PER_TICK) < coin.bias(seconds)
    is_fresh = generator.random(_FLIPS_PER_TICK) >= coin.stickiness
    latest_fresh = np.maximum.accumulate(np.arange(_FLIPS_PER_TICK) * is_fresh)
    flips = "".join("TH"[head] for head in is_head[latest_fresh].tolist())
    return msgspec.json.encode({"coin": coin.name, "flips": flips})
