"""Figures and verdicts as people say them."""

import math

from streams.core.standards import Standard
from streams.core.summary import Summary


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
    return f"{probability(low)} to {probability(high)}"


def band_in_words(target: float, tolerance: float) -> str:
    """By its ends where it touches 0 or 1, as a limit on failures does.

    >>> band_in_words(0.5, 0.05), band_in_words(0.015, 0.015)
    ('0.5 ± 0.05', '0 to 0.03')
    """
    low, high = Standard(target=target, tolerance=tolerance).band
    return f"{low:.4g} to {high:.6g}" if _is_limit(low, high) else f"{target:.4g} ± {tolerance:.4g}"


def verdict_in_words(summary: Summary) -> str:
    words = _verdict(summary)
    if summary.changes:
        times = "once" if summary.changes == 1 else f"{summary.changes} times"
        return f"{words} (changed {times}; judged on the last {summary.recent_flips:,} flips)"
    return words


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
    is_off_target = not summary.safe_low <= target <= summary.safe_high
    if is_off_target and not _is_limit(*Standard(target=target, tolerance=tolerance).band):
        return f"fair within {band}, but not exactly {target:.4g}"
    return f"fair within {band}"


def _is_limit(low: float, high: float) -> bool:
    return low == 0 or high == 1
