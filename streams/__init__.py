"""flipstream knows, live, how biased every coin in a fleet is. docs/python.md has its API.

Each name is imported on first use, so that the command starts without numpy and numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "api.following": ("follow",),
    "api.posterior": ("Posterior", "posterior"),
    "api.table": ("Table",),
    "core.errors": ("FlipstreamError", "SettingError"),
    "core.summary": ("Summary",),
    "questions.calibration": ("Calibration", "forecasts"),
    "questions.checking": ("Check", "check"),
    "questions.comparison": ("Comparison", "compare"),
    "questions.dice": ("Die", "die"),
    "questions.fleets": ("Fleet", "fleet"),
    "questions.planning": ("Plan", "plan"),
    "questions.prediction": ("Prediction", "predict"),
    "reports": ("Retired",),
}

__all__ = [
    "Calibration", "Check", "Comparison", "Die", "Fleet", "FlipstreamError", "Plan", "Posterior",
    "Prediction", "Retired", "SettingError", "Summary", "Table", "check", "compare", "die",
    "fleet", "follow", "forecasts", "plan", "posterior", "predict",
]  # fmt: skip

if TYPE_CHECKING:
    from streams.api.following import follow
    from streams.api.posterior import Posterior, posterior
    from streams.api.table import Table
    from streams.core.errors import FlipstreamError, SettingError
    from streams.core.summary import Summary
    from streams.questions.calibration import Calibration, forecasts
    from streams.questions.checking import Check, check
    from streams.questions.comparison import Comparison, compare
    from streams.questions.dice import Die, die
    from streams.questions.fleets import Fleet, fleet
    from streams.questions.planning import Plan, plan
    from streams.questions.prediction import Prediction, predict
    from streams.reports import Retired
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"streams.{module}"), name))
        raise AttributeError(f"module 'streams' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
