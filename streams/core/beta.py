"""The credible interval and band mass of many Beta distributions at once.

Where both shapes are large, a fourth-order Cornish-Fisher expansion of the log-odds is
within 2e-8 of the true level. It is far faster than scipy there, and avoids the wrong
answers that scipy 1.17's `betaincinv` gives at a shape of exactly 1000.
"""

import math
from statistics import NormalDist

import numpy as np
from scipy import special

from streams.core.evidence import expit
from streams.core.names import distinct
from streams.core.native import Floats, kernel, rare_step, step
from streams.core.spans import Spans

_LARGE_SHAPE = 200.0
_FAR_TAIL = 12.0  # In standard deviations; less than 1e-20 of the mass lies beyond.

Expansion = tuple[float, float, float, float, float, float]


def interval_and_mass(a: Floats, b: Floats, level: float, low: float, high: float) -> Floats:
    """Three rows: the ends of the equal-tailed interval, and the mass from `low` to `high`."""
    out = np.empty((3, len(a)))
    tail = (1 - level) / 2
    _expand_large(a, b, -NormalDist().inv_cdf(tail), low, high, out)
    small = np.flatnonzero(np.minimum(a, b) < _LARGE_SHAPE)
    if len(small):
        a, b, which = distinct_pairs(a[small], b[small])
        ends = special.betaincinv(a, b, tail), special.betainccinv(a, b, tail)
        out[:, small] = np.stack([*ends, _exact_mass(a, b, low, high)])[:, which]
    return out


def distinct_pairs(a: Floats, b: Floats) -> tuple[Floats, Floats, np.typing.NDArray[np.int64]]:
    """The distinct pairs, and which of them each pair is. Small counts repeat a great deal."""
    pairs = np.stack([a, b], axis=1).view(np.uint8).ravel()
    found, which = distinct(Spans.cut(pairs, np.full(len(a), 2 * a.itemsize)))
    first, second = found.joined().view(np.float64).reshape(-1, 2).T.copy()
    return first, second, which


def _exact_mass(a: Floats, b: Floats, low: float, high: float) -> Floats:
    """Taken from the tail that the band lies in, so that a tiny mass keeps its digits."""
    above = a / (a + b) < low
    mass = np.empty(len(a))
    mass[above] = special.betaincc(a[above], b[above], low)
    mass[above] -= special.betaincc(a[above], b[above], high)
    mass[~above] = special.betainc(a[~above], b[~above], high)
    mass[~above] -= special.betainc(a[~above], b[~above], low)
    return mass


@kernel
def _expand_large(a: Floats, b: Floats, z: float, low: float, high: float, out: Floats) -> None:
    low, high = math.log(low) - math.log1p(-low), math.log(high) - math.log1p(-high)
    for i in range(len(a)):
        if min(a[i], b[i]) >= _LARGE_SHAPE:
            mean, sd, terms = _expansion(a[i], b[i])
            out[0, i] = expit(mean + sd * _polynomial(terms, -z))
            out[1, i] = expit(mean + sd * _polynomial(terms, z))
            start = _normal_score(terms, (low - mean) / sd)
            stop = _normal_score(terms, (high - mean) / sd)
            if start > 0:
                start, stop = -stop, -start
            out[2, i] = (math.erfc(-stop / math.sqrt(2)) - math.erfc(-start / math.sqrt(2))) / 2


@step
def _polygammas(x: float) -> Expansion:
    """ψ(x) - log x and the first five derivatives of ψ, by their asymptotic series."""
    y = 1 / x
    return (
        -y * (1 / 2 + y * (1 / 12 - y * y / 120)),
        y * (1 + y * (1 / 2 + y * (1 / 6 - y * y / 30))),
        -(y**2) * (1 + y * (1 + y / 2)),
        y**3 * (2 + y * (3 + 2 * y)),
        -(y**4) * (6 + y * (12 + 10 * y)),
        y**5 * (24 + y * (60 + 60 * y)),
    )


@rare_step
def _expansion(a: float, b: float) -> tuple[float, float, Expansion]:
    """The log-odds' mean and sd, and its standard score as a polynomial in a normal one.

    Each line collects one power of z from the Cornish-Fisher series, in which g1 to g4 are
    the third to sixth standardised cumulants.
    """
    of_a, of_b = _polygammas(a), _polygammas(b)
    sd = math.sqrt(of_a[1] + of_b[1])
    g1, g2 = (of_a[2] - of_b[2]) / sd**3, (of_a[3] + of_b[3]) / sd**4
    g3, g4 = (of_a[4] - of_b[4]) / sd**5, (of_a[5] + of_b[5]) / sd**6
    g11, g12, g13, g22 = g1 * g1, g1 * g2, g1 * g3, g2 * g2
    g111, g112, g1111 = g11 * g1, g11 * g2, g11 * g11
    terms = (
        -g1 / 6 + g3 / 40 - g12 / 12 + 17 * g111 / 324,
        1 - g2 / 8 + 5 * g11 / 36
        + g4 / 48 - 29 * g22 / 384 - 7 * g13 / 60 + 107 * g112 / 288 - 1511 * g1111 / 7776,
        g1 / 6 - g3 / 20 + 5 * g12 / 24 - 53 * g111 / 324,
        g2 / 24 - g11 / 18
        - g4 / 72 + g22 / 16 + 17 * g13 / 180 - 103 * g112 / 288 + 211 * g1111 / 972,
        g3 / 120 - g12 / 24 + g111 / 27,
        g4 / 720 - g22 / 128 - g13 / 90 + 7 * g112 / 144 - 7 * g1111 / 216,
    )  # fmt: skip
    return math.log(a / b) + of_a[0] - of_b[0], sd, terms


@step
def _polynomial(c: Expansion, z: float) -> float:
    return c[0] + z * (c[1] + z * (c[2] + z * (c[3] + z * (c[4] + z * c[5]))))


@rare_step
def _normal_score(c: Expansion, score: float) -> float:
    """Invert the polynomial by Newton's method; it is close to the identity."""
    if abs(score) > _FAR_TAIL:
        return math.copysign(math.inf, score)
    z = score
    for _ in range(4):
        slope = c[1] + z * (2 * c[2] + z * (3 * c[3] + z * (4 * c[4] + z * 5 * c[5])))
        z -= (_polynomial(c, z) - score) / slope
    return z
