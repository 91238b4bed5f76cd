"""What is believed about a coin's bias after its flips."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streams.core.beta import WEIGHT, intervals_and_masses
from streams.core.mixture import densities, describe_mixtures, mixture_of
from streams.core.names import distinct
from streams.core.native import Floats, Ints
from streams.core.priors import Prior
from streams.core.spans import Spans

_FEW_COINS = 64  # Too few to pay for finding those with equal counts.
_RARELY_EQUAL_FLIPS = 2000
_CURVE_SDS = 6


class Description(NamedTuple):
    """One value per coin; NaN where a figure does not exist."""

    alpha: Floats
    beta: Floats
    mean: Floats
    sd: Floats
    map: Floats
    credible_low: Floats
    credible_high: Floats
    p_fair: Floats


def describe(
    prior: Prior, heads: Floats, tails: Floats, level: float, band: tuple[float, float]
) -> Description:
    """The figures of each coin's posterior. All are NaN where flips have ruled the prior out."""
    settings = (1 - level) / 2, float(band[0]), float(band[1])
    figures = _of_mixtures if prior.points or len(prior.betas) > 1 else _of_betas
    if len(heads) <= _FEW_COINS or np.minimum(heads, tails).min() > _RARELY_EQUAL_FLIPS:
        return Description(*figures(prior, heads, tails, *settings))
    heads, tails, which = _distinct_pairs(heads, tails)
    return Description(*figures(prior, heads, tails, *settings).take(which, axis=1))


def _distinct_pairs(heads: Floats, tails: Floats) -> tuple[Floats, Floats, Ints]:
    """The distinct counts, and which of them each coin has. Small counts repeat a great deal."""
    pairs = np.stack([heads, tails], axis=1).view(np.uint8).ravel()
    found, which = distinct(Spans.cut(pairs, np.full(len(heads), 2 * heads.itemsize)))
    first, second = found.joined().view(np.float64).reshape(-1, 2).T.copy()
    return first, second, which


def _of_mixtures(
    prior: Prior, heads: Floats, tails: Floats, tail: float, low: float, high: float
) -> Floats:
    out, mixture = np.full((len(Description._fields), len(heads)), np.nan), mixture_of(prior)
    describe_mixtures(mixture, heads, tails, tail, low, high, mixture.copy(), out[2:])
    return out


def _of_betas(
    prior: Prior, heads: Floats, tails: Floats, tail: float, low: float, high: float
) -> Floats:
    out = np.empty((len(Description._fields), len(heads)))
    ((_, alpha, beta),) = prior.betas
    a, b = alpha + heads, beta + tails
    total = a + b
    out[:5] = a, b, a / total, np.sqrt(a * b / (total + 1)) / total, _mode(a, b)
    z = -NormalDist().inv_cdf(tail)
    intervals_and_masses(a, b, tail, z, low, high, np.empty((1, 3)), out[5:])
    return out


def _mode(a: Floats, b: Floats) -> Floats:
    """The density's one highest point: an end if it is monotone, NaN if flat or U-shaped."""
    rise, fall = np.maximum(a - 1, 0), np.maximum(b - 1, 0)
    with np.errstate(invalid="ignore"):
        mode: Floats = rise / (rise + fall)
    mode[(a < 1) & (b == 1)] = 0.0
    mode[(a == 1) & (b < 1)] = 1.0
    return mode


class Curve(NamedTuple):
    """A distribution ready to draw: a density, and point masses. Either may be empty."""

    biases: Floats
    density: Floats
    point_biases: Floats
    point_masses: Floats


def curve(prior: Prior, heads: float = 0, tails: float = 0, size: int = 200) -> Curve:
    """The posterior, or with no flips the prior. Every value is finite.

    The density has `size` biases from 0 to 1, and as many again across each Beta's peak.

    >>> from streams.core.priors import parse_prior
    >>> curve(parse_prior("biases(0.25,0.75)"), heads=1).point_masses.round(2).tolist()
    [0.25, 0.75]
    """
    (betas, points), _ = mixture_of(prior).after(heads, tails)
    betas, points = betas[betas[:, WEIGHT] > 0], points[points[:, WEIGHT] > 0]
    spans = [(0.0, 1.0)] if len(betas) else []
    for _, a, b in betas.tolist():
        mean, reach = a / (a + b), _CURVE_SDS * (a * b / (a + b + 1)) ** 0.5 / (a + b)
        spans.append((max(mean - reach, 0.0), min(mean + reach, 1.0)))
    biases = np.unique([np.linspace(*span, size) for span in spans])
    density = np.empty(len(biases))
    densities(betas, biases, density)
    finite = np.isfinite(density)
    masses, point_biases = points.T.copy()
    return Curve(biases[finite], density[finite], point_biases, masses)
