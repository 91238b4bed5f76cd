"""What each coin is held to, chosen by its name."""

import fnmatch
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from streams.core.priors import Prior, parse_prior

DEFAULT_TARGET = 0.5


class Standard(NamedTuple):
    """The statistical settings of one coin."""

    prior: Prior = parse_prior("uniform")
    target: float | None = DEFAULT_TARGET
    """None for no verdict on bias."""
    tolerance: float = 0.05
    level: float = 0.95
    silent_after_seconds: float = 300.0

    @property
    def band(self) -> tuple[float, float]:
        """The biases that count as fair.

        >>> Standard(target=0.985, tolerance=0.015).band
        (0.97, 1.0)
        """
        if self.target is None:
            return 0.0, 1.0
        target, tolerance = as_typed(self.target), as_typed(self.tolerance)
        return max(float(target - tolerance), 0.0), min(float(target + tolerance), 1.0)


def as_typed(number: float) -> Decimal:
    """The decimal that a person wrote, so that sums of settings land where they expect."""
    return Decimal(str(number))


def default_tolerance(target: float | None) -> float:
    """A tenth of the way to 0 or 1, whichever is nearer."""
    exact = as_typed(DEFAULT_TARGET if target is None else target)
    return float(min(exact, 1 - exact) / 10)


class Standards:
    """Shell patterns with a standard each, of which the first match wins, and a default."""

    def __init__(self, default: Standard, rules: Sequence[tuple[str, Standard]] = ()) -> None:
        self.all = [*(standard for _, standard in rules), default]
        self.patterns = [*(pattern for pattern, _ in rules), "*"]
        choices = (f"(?P<rule{n}>{fnmatch.translate(p)})" for n, p in enumerate(self.patterns))
        self._match = re.compile("|".join(choices)).match

    def number_for(self, coin: str) -> int:
        """The place in `all` of this coin's standard."""
        match = self._match(coin)
        assert match
        assert match.lastgroup
        return int(match.lastgroup.removeprefix("rule"))

    def for_coin(self, coin: str) -> Standard:
        return self.all[self.number_for(coin)]
