"""What is believed about a coin's bias before any flip, and how people write it.

Every prior is a weighted mixture of Betas and point masses. docs/priors.md has the syntax.
"""

import math
import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from streams.core.errors import SettingError

PRIOR_HELP = (
    "uniform, jeffreys, grid, real-coin, beta(A,B), beta(mean=M,strength=S), "
    "biases(P:WEIGHT,...), or a mixture such as 0.9*point(0.5)+0.1*uniform."
)

MIN_SHAPE, MAX_SHAPE = 1e-6, 1e12
# Every summary carries the name and weighs each part, so these bound its size and cost.
MAX_NAME_LENGTH, MAX_BETAS, MAX_POINTS = 2000, 8, 1001

_NAMED = {
    "uniform": "beta(1,1)",
    "jeffreys": "beta(0.5,0.5)",
    "grid": "grid(101)",
    "real-coin": "0.99*beta(1000,1000)+0.01*uniform",
}
_TERM = r"(?:([^*()]+?)\*)?([a-z-]+)(?:\(([^()]*)\))?"
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_TERM_BREAK = re.compile(r"(?<![\d.]e)\+")  # Any plus but an exponent's.

_Parts = list[tuple[float, tuple[float, ...]]]
"""A weight, with either a Beta's two shapes or a point's bias."""


class Prior(NamedTuple):
    name: str
    """Text that `parse_prior` reads as this prior."""
    betas: tuple[tuple[float, ...], ...]
    """Weight, alpha and beta."""
    points: tuple[tuple[float, ...], ...]
    """Weight and bias, by rising bias. All the weights are positive, and sum to 1."""

    def __str__(self) -> str:
        return self.name


def parse_prior(text: object) -> Prior:
    """Read a prior as people write it.

    >>> parse_prior("3*point(0.5) + Beta(2, 5)")
    Prior(name='3*point(0.5)+beta(2,5)', betas=((0.25, 2.0, 5.0),), points=((0.75, 0.5),))
    """
    name = " ".join(str(text).lower().split())
    name = re.sub(r" ?([()*+,:=/]) ?", r"\1", name)
    if len(name) > MAX_NAME_LENGTH:
        raise SettingError(f"use at most {MAX_NAME_LENGTH:,} characters")
    return _parsed(name)


@lru_cache(maxsize=256)
def _parsed(name: str) -> Prior:
    weights: dict[tuple[float, ...], float] = defaultdict(float)
    for weight, part in _mixture(name):
        weights[part] += weight
    parts = [(weight, *part) for part, weight in sorted(weights.items()) if weight]
    betas, points = (tuple(part for part in parts if len(part) == size) for size in (3, 2))
    if len(betas) > MAX_BETAS or len(points) > MAX_POINTS:
        raise SettingError(f"use at most {MAX_BETAS} Betas and {MAX_POINTS:,} biases")
    return Prior(name, betas, points)


def _mixture(text: str) -> _Parts:
    terms = [re.fullmatch(_TERM, term) for term in _TERM_BREAK.split(text)]
    matches = [match for match in terms if match]
    if len(matches) < len(terms):
        raise _unknown()
    shares = _shares([match[1] or "1" for match in matches])
    return [
        (share * weight, part)
        for share, match in zip(shares, matches, strict=True)
        for weight, part in _term(match[2], match[3])
    ]


def _term(kind: str, arguments: str | None) -> _Parts:
    if arguments is None and kind in _NAMED:
        return _mixture(_NAMED[kind])
    match kind, (arguments or "").split(","):
        case "beta", [first, second]:
            return [(1.0, _shapes(first, second))]
        case "point", [bias]:
            return [(1.0, (_bias(bias),))]
        case "biases", listed:
            return _listed(listed)
        case "grid", [size]:
            return _grid(size)
    raise _unknown()


def _unknown() -> SettingError:
    return SettingError(f"use {PRIOR_HELP.removesuffix('.')}")


def _shapes(first: str, second: str) -> tuple[float, float]:
    named = dict(argument.partition("=")[::2] for argument in (first, second))
    if named.keys() == {"mean", "strength"}:
        mean, strength = _number(named["mean"]), _number(named["strength"])
        if not (0 < mean < 1 and strength > 0):
            raise SettingError("use a mean between 0 and 1, and a strength above 0")
        shapes = mean * strength, strength - mean * strength
    else:
        shapes = _number(first), _number(second)
    if not all(MIN_SHAPE <= shape <= MAX_SHAPE for shape in shapes):
        raise SettingError("use a Beta whose two shapes are from 1e-6 to 1e12")
    return shapes


def _listed(entries: list[str]) -> _Parts:
    biases, colons, weights = zip(*(entry.partition(":") for entry in entries), strict=True)
    if len(set(colons)) > 1:
        raise SettingError("give a weight to every bias or to none, as in biases(0.25:1,0.5:2)")
    shares = _shares(list(weights) if colons[0] else ["1"] * len(biases))
    return [(share, (_bias(bias),)) for share, bias in zip(shares, biases, strict=True)]


def _grid(text: str) -> _Parts:
    size = _number(text)
    if not (size.is_integer() and 2 <= size <= MAX_POINTS):
        raise SettingError(f"use a grid of 2 to {MAX_POINTS:,} values")
    return [(1 / size, (i / (size - 1),)) for i in range(int(size))]


def _shares(texts: list[str]) -> list[float]:
    weights = list(map(_number, texts))
    if min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise SettingError("use weights that are not negative, and whose sum is above 0")
    return [weight / math.fsum(weights) for weight in weights]


def _bias(text: str) -> float:
    if not 0 <= (bias := _number(text)) <= 1:
        raise SettingError(f"{text} is no bias; use biases from 0 to 1")
    return abs(bias)


def _number(text: str) -> float:
    over, slash, under = text.partition("/")
    under = under if slash else "1"
    if not (_NUMBER.fullmatch(over) and _NUMBER.fullmatch(under) and float(under)):
        raise SettingError(f"{text!r} is no number; {_unknown()}")
    return float(over) / float(under)
