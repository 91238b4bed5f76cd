"""What is believed about a coin's bias before any flip."""

import re
from typing import NamedTuple

from streams.core.errors import SettingError

PRIOR_HELP = "uniform, jeffreys or beta(A,B)."

_NAMED = {"uniform": (1.0, 1.0), "jeffreys": (0.5, 0.5)}
_BETA = re.compile(r"beta\(([^,]+),([^,]+)\)")
_MIN_SHAPE, _MAX_SHAPE = 1e-6, 1e12


class Prior(NamedTuple):
    name: str
    alpha: float
    beta: float

    def __str__(self) -> str:
        return self.name


def parse_prior(text: str) -> Prior:
    """Read a prior as people write it.

    >>> parse_prior("Beta(2, 5)")
    Prior(name='beta(2,5)', alpha=2.0, beta=5.0)
    """
    name = "".join(str(text).lower().split())
    if name in _NAMED:
        return Prior(name, *_NAMED[name])
    try:
        alpha, beta = map(float, match.groups() if (match := _BETA.fullmatch(name)) else ())
    except ValueError:
        raise SettingError(f"use {', '.join(_NAMED)} or beta(A,B)") from None
    if not (_MIN_SHAPE <= alpha <= _MAX_SHAPE and _MIN_SHAPE <= beta <= _MAX_SHAPE):
        raise SettingError("use shapes from 1e-6 to 1e12")
    return Prior(name, alpha, beta)
