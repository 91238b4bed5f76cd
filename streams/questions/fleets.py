"""Which coins should be pulled, and what does the factory make?

The list is e-BH (Wang and Ramdas, 2022) on each coin's evidence against its own band.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streams.core import evidence
from streams.core.errors import SettingError
from streams.core.figures import Summaries
from streams.core.native import Flags, Floats, Ints
from streams.core.priors import MAX_SHAPE, MIN_SHAPE
from streams.core.standards import Standard
from streams.core.summary import DEPENDENT, Summary
from streams.core.words import counted, percent, probability
from streams.questions import inputs, wording
from streams.questions.inputs import Coin, Statistical

DEFAULT_FDR = 0.05
_MIN_EFFECTIVE_COINS = 1.5  # One coin says nothing about the spread between coins.
_HALF_WEIGHT_FLIPS = 100
_MIN_STRENGTH = 0.01  # For a fleet whose every coin always lands the same way.
_LISTED = 50
_COUNTS = "heads", "flips", "recent_heads", "recent_flips"


class Coins(NamedTuple):
    """A fleet as columns."""

    heads: Floats
    flips: Floats
    recent_heads: Floats
    recent_flips: Floats
    is_dependent: Flags
    standard: Ints
    standards: Sequence[Standard]
    names: Callable[[Ints], list[str]]
    """Of the coins with these numbers."""


class Suspect(msgspec.Struct, gc=False):
    coin: str
    recent_flips: int
    recent_heads: int
    log10_evidence: float | None
    """Against its band; None where no bias in the band can give its flips."""


class FactoryPrior(msgspec.Struct):
    """The Beta that the coins' biases seem to be drawn from."""

    prior: str
    mean: float
    strength: float
    alpha: float
    beta: float


class Fleet(msgspec.Struct):
    coins: int
    tested: int
    """Those that have a target and are not dependent."""
    fdr: float
    pull: list[Suspect]
    """The strongest evidence first."""
    dependent: list[str]
    factory: FactoryPrior | None

    def lines(self) -> list[str]:
        lines = [f"{headline(len(self.pull), self.tested, self.fdr)}."]
        if self.pull:
            heading = "coin", "flips", "head rate", "evidence against its band"
            lines += wording.columns([heading, *map(_cells, self.pull[:_LISTED])])
            lines += _rest(len(self.pull))
        if self.dependent:
            lines += ["Dependent, so not tested, but in need of a look:"]
            lines += [f"  {name}" for name in self.dependent[:_LISTED]] + _rest(len(self.dependent))
        if self.factory is None:
            return [*lines, "No factory prior: it takes two well-flipped coins, a head and a tail."]
        return [
            *lines,
            "",
            f"The factory's prior has mean {probability(self.factory.mean)} and strength "
            f"{self.factory.strength:,.1f}. For the configuration:",
            f'prior = "{self.factory.prior}"',
        ]


def headline(pulled: int, tested: int, fdr: float) -> str:
    rate = f"at a false discovery rate of {percent(fdr)}"
    return f"Pull {pulled:,} of {counted(tested, 'tested coin')}, {rate}"


def _cells(suspect: Suspect) -> tuple[str, ...]:
    rate = probability(suspect.recent_heads / suspect.recent_flips)
    return suspect.coin, f"{suspect.recent_flips:,}", rate, wording.odds(suspect.log10_evidence)


def _rest(count: int) -> list[str]:
    return [f"  and {count - _LISTED:,} more, which --json lists"] if count > _LISTED else []


def fleet(
    coins: Iterable[Coin] | Summaries | None = None,
    *,
    heads: ArrayLike | None = None,
    tails: ArrayLike | None = None,
    fdr: float = DEFAULT_FDR,
    **settings: Unpack[Statistical],
) -> Fleet:
    """Give coins, or arrays of heads and tails, whose coins are named by their index.

    >>> [suspect.coin for suspect in fleet(heads=[48, 90, 55], tails=[52, 10, 45]).pull]
    ['1']
    """
    fdr = inputs.real(fdr, "the false discovery rate", ends=False)
    if coins is not None and heads is None and tails is None:
        columns = as_columns(coins, settings)
    elif coins is None and heads is not None and tails is not None:
        columns = _of_counts(heads, tails, inputs.standard_from(settings))
    else:
        raise SettingError("give either coins, or both heads and tails")
    tested, pulled, log_evidence = choose(columns, fdr)
    suspects = map(
        Suspect,
        columns.names(pulled),
        columns.recent_flips[pulled].astype(np.int64).tolist(),
        columns.recent_heads[pulled].astype(np.int64).tolist(),
        map(wording.log10_or_none, log_evidence.tolist()),
    )
    dependent = columns.names(np.flatnonzero(columns.is_dependent))
    factory = fit_factory(columns.heads, columns.flips)
    return Fleet(len(columns.flips), len(tested), fdr, list(suspects), dependent, factory)


def choose(coins: Coins, fdr: float) -> tuple[Ints, Ints, Floats]:
    """The numbers of the coins tested and of those to pull, and the log evidence against these."""
    tested, log_evidence = _log_evidence(coins)
    chosen = _e_bh(log_evidence, fdr)
    return tested, tested[chosen], log_evidence[chosen]


def _log_evidence(coins: Coins) -> tuple[Ints, Floats]:
    """The coins that can be tested, and the evidence against each one's band."""
    has_target = np.array([standard.target is not None for standard in coins.standards], bool)
    tested = np.flatnonzero(has_target[coins.standard] & ~coins.is_dependent)
    rows = [(*s.band, *evidence.tuned_for(s)) for s in coins.standards]
    bands = np.array(rows).reshape(-1, 4).take(coins.standard[tested], axis=0)
    heads, found = coins.recent_heads[tested], np.empty(len(tested))
    evidence.log_evidence_against_bands(heads, coins.recent_flips[tested] - heads, bands, found)
    return tested, found


def _e_bh(log_evidence: Floats, fdr: float) -> Ints:
    """The strongest k, for the largest k whose weakest has evidence of at least n / (fdr k)."""
    likely = np.flatnonzero(log_evidence >= -math.log(fdr))
    ranked = likely[np.argsort(-log_evidence[likely], kind="stable")]
    needed = np.log(len(log_evidence) / (fdr * np.arange(1, len(ranked) + 1)))
    return ranked[: np.flatnonzero(log_evidence[ranked] >= needed).max(initial=-1) + 1]


def fit_factory(heads: Floats, flips: Floats) -> FactoryPrior | None:
    """By weighted moments, from each coin's unbiased estimates of its bias and of its square.

    The biases' variance is taken as no less than its own standard error. Otherwise a small
    fleet that happens to agree would give a prior that no number of flips could move.
    """
    heads, flips = heads[flips >= 2], flips[flips >= 2]
    if len(flips) < 2 or not heads.any() or (heads == flips).all():
        return None
    weights, pairs = (flips / (flips + _HALF_WEIGHT_FLIPS)) ** 2, flips * (flips - 1)
    weights /= weights.sum()
    if (weights**2).sum() > 1 / _MIN_EFFECTIVE_COINS:
        return None
    is_mirrored = 2 * np.average(heads / flips, weights=weights) > 1
    rare = flips - heads if is_mirrored else heads  # Near 1, the moments would cancel.
    mean, square = np.average([rare / flips, rare * (rare - 1) / pairs], 1, weights).tolist()
    error = mean * (1 - mean) * math.sqrt(2 * (weights**2 / pairs).sum())
    strength = mean * (1 - mean) / max(square - mean**2, error) - 1
    strength = min(max(strength, _MIN_STRENGTH, MIN_SHAPE / mean), MAX_SHAPE)
    shapes = max(mean * strength, MIN_SHAPE), (1 - mean) * strength
    alpha, beta = shapes[::-1] if is_mirrored else shapes
    return FactoryPrior(f"beta({alpha:.6g},{beta:.6g})", alpha / strength, strength, alpha, beta)


def as_columns(coins: Iterable[Coin] | Summaries, settings: Mapping[str, Any]) -> Coins:
    if isinstance(coins, Summaries):
        columns = _of_figures(coins)
    else:
        each = (c if isinstance(c, Summary) else inputs.summary_of(c, {}) for c in coins)
        columns = _of_summaries(list(each))
    return columns._replace(
        standards=[inputs.standard_from(settings, s) for s in columns.standards]
    )


def _of_figures(summaries: Summaries) -> Coins:
    def names(numbers: Ints) -> list[str]:
        return list(map(bytes.decode, summaries.names.take(numbers).tolist()))

    figures = summaries.figures
    heads, flips, recent_heads, recent_flips = (figures[name].astype(float) for name in _COUNTS)
    kinds = figures["verdict"] == DEPENDENT, figures["standard"].astype(np.int64)
    return Coins(heads, flips, recent_heads, recent_flips, *kinds, summaries.standards, names)


def _of_summaries(summaries: list[Summary]) -> Coins:
    def column(name: str) -> Floats:
        return np.fromiter(map(attrgetter(name), summaries), float, len(summaries))

    settings = attrgetter("prior", "target", "tolerance", "level")
    first: dict[object, int] = {}
    firsts = [first.setdefault(settings(summary), n) for n, summary in enumerate(summaries)]
    heads, flips, recent_heads, recent_flips = map(column, _COUNTS)
    return Coins(
        heads, flips, recent_heads, recent_flips,
        is_dependent=np.array([summary.verdict == "dependent" for summary in summaries], bool),
        standard=np.searchsorted(list(first.values()), firsts),
        standards=[inputs.standard_of(summaries[n]) for n in first.values()],
        names=lambda numbers: [summaries[n].coin for n in numbers.tolist()],
    )  # fmt: skip


def _of_counts(heads: ArrayLike, tails: ArrayLike, standard: Standard) -> Coins:
    heads, tails = map(np.ravel, inputs.heads_and_tails(heads, tails))
    flips, size = heads + tails, len(heads)
    return Coins(
        heads, flips, heads, flips, np.zeros(size, bool), np.zeros(size, np.int64), [standard],
        names=lambda numbers: list(map(str, numbers.tolist())),
    )  # fmt: skip
