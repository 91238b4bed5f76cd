"""The latest stored summary of each coin."""

from collections.abc import Sequence

import numpy as np

from streams.core.figures import FIGURES, Figures, Summaries
from streams.core.names import MISSING, Names
from streams.core.native import Ints, grown
from streams.core.row import opaque
from streams.core.spans import Spans
from streams.core.standards import Standard
from streams.core.summary import Summary


class View:
    """Figures by coin number. The names may run ahead, to coins that are not stored yet."""

    def __init__(self, names: Names, standards: Sequence[Standard]) -> None:
        self._names = names
        self._standards = standards
        self._figures = np.zeros(0, FIGURES)
        self._count = 0

    def update(self, numbers: Ints, figures: Figures) -> None:
        self._count = max(self._count, int(numbers.max(initial=-1)) + 1)
        self._figures = grown(self._figures, self._count)
        opaque(self._figures)[numbers] = opaque(figures)

    def summaries(self) -> Summaries:
        stored = slice(self._count)
        return Summaries(self._names.spans.take(stored), self._figures[stored], self._standards)

    def get(self, coin: bytes) -> Summary | None:
        numbers = self._names.find(Spans.of([coin]))
        if numbers[0] == MISSING or numbers[0] >= self._count:
            return None
        return next(self.summaries().take(numbers).each())
