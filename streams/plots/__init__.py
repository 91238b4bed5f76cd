"""Pictures. Each function returns a matplotlib Figure, which a notebook shows and `save` writes."""

from streams.core.errors import needs_extra

with needs_extra("plot"):
    from streams.plots.answers import comparison, die, fleet, prediction, reliability
    from streams.plots.canvas import save
    from streams.plots.coins import animate, history, posterior

__all__ = [
    "animate", "comparison", "die", "fleet", "history", "posterior", "prediction", "reliability",
    "save",
]  # fmt: skip
