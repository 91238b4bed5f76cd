"""What is believed about a coin's bias after its flips."""

from typing import NamedTuple

import numpy as np

from streams.core.beta import interval_and_mass
from streams.core.native import Floats
from streams.core.priors import Prior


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
    a, b = prior.alpha + heads, prior.beta + tails
    total = a + b
    sd = np.sqrt(a * b / (total + 1)) / total
    low, high, mass = interval_and_mass(a, b, level, *band)
    return Description(a, b, a / total, sd, _mode(a, b), low, high, mass)


def _mode(a: Floats, b: Floats) -> Floats:
    """The density's one highest point: an end if it is monotone, NaN if flat or U-shaped."""
    rise, fall = np.maximum(a - 1, 0), np.maximum(b - 1, 0)
    with np.errstate(invalid="ignore"):
        mode: Floats = rise / (rise + fall)
    mode[(a < 1) & (b == 1)] = 0.0
    mode[(a == 1) & (b < 1)] = 1.0
    return mode
