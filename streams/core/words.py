"""Figures and verdicts as people say them."""

import math
from fractions import Fraction

from streams.core.standards import Standard
from streams.core.summary import Summary

_MAX_DENOMINATOR = 25


def probability(value: float | None) -> str:
    """Four decimals, or more where that would make it look like 0 or 1.

    >>> probability(2 / 3), probability(1.5e-7), probability(0.999991)
    ('0.6667', '1.50e-07', '0.999991')
    """
    if value is None:
        return "-"
    if 0 < value < 0.001:
        return f"{value:.2e}"
    return f"{value:.{max(4, -math.floor(math.log10(1 - value))) if value < 1 else 4}f}"


def interval(low: float | None, high: float | None) -> str:
    """With as many digits as it takes to show its width.

    >>> interval(0.39026, 0.89074), interval(0.49999902, 0.50000098)
    ('0.3903 to 0.8907', '0.4999990 to 0.5000010')
    """
    if low is None or high is None:
        return "-"
    if 0 < high - low < (0.001 if low >= 0.001 else low / 10):
        decimals = 1 - math.floor(math.log10(high - low))
        return f"{low:.{decimals}f} to {high:.{decimals}f}"
    return f"{probability(low)} to {probability(high)}"


def setting(value: float) -> str:
    """A target or a tolerance, as it was most likely typed.

    >>> setting(0.99995), setting(1 / 3), setting(1 / 300), setting(1.0)
    ('0.99995', '1/3', '0.003333', '1')
    """
    if float(typed := f"{value:.10g}") == value:
        return typed
    fraction = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
    return str(fraction) if float(fraction) == value else f"{value:.4g}"


def band_in_words(target: float, tolerance: float) -> str:
    """By its ends where it touches 0 or 1, as a limit on failures does.

    >>> band_in_words(0.5, 0.05), band_in_words(0.015, 0.015)
    ('0.5 ± 0.05', '0 to 0.03')
    """
    low, high = Standard(target=target, tolerance=tolerance).band
    if _is_limit(low, high):
        return f"{setting(low)} to {setting(high)}"
    return f"{setting(target)} ± {setting(tolerance)}"


def verdict_in_words(summary: Summary) -> str:
    words = _verdict(summary)
    if summary.changes:
        times = "once" if summary.changes == 1 else f"{summary.changes} times"
        words += f" (changed {times}; judged on the last {counted(summary.recent_flips, 'flip')})"
    if summary.mean is None:
        words += " (its flips rule out every bias in its prior)"
    return words


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def is_fair_but_off_target(summary: Summary) -> bool:
    """The middle of a band that is a limit is nobody's target, so missing it is no news."""
    if summary.verdict != "fair" or summary.target is None or summary.tolerance is None:
        return False
    band = Standard(target=summary.target, tolerance=summary.tolerance).band
    return not (summary.safe_low <= summary.target <= summary.safe_high or _is_limit(*band))


def _verdict(summary: Summary) -> str:
    target, tolerance = summary.target, summary.tolerance
    if summary.verdict == "dependent":
        return "dependent: its flips depend on earlier ones"
    if target is None or tolerance is None:
        return "undecided: it has no target"
    band = band_in_words(target, tolerance)
    if summary.verdict == "undecided":
        return f"undecided: may be inside or outside {band}"
    if summary.verdict == "biased":
        return f"biased: {'above' if summary.safe_low > target else 'below'} {band}"
    if is_fair_but_off_target(summary):
        return f"fair within ±{setting(tolerance)}, but not exactly {setting(target)}"
    if _is_limit(*Standard(target=target, tolerance=tolerance).band):
        return f"fair within {band}"
    return f"fair within ±{setting(tolerance)} of {setting(target)}"


def _is_limit(low: float, high: float) -> bool:
    return low == 0 or high == 1
