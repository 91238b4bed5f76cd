import numpy as np
import pytest

from streams.core.figures import Summaries
from streams.core.priors import parse_prior
from streams.core.spans import Spans
from streams.core.standards import Standard, default_tolerance
from streams.core.words import interval, probability, verdict_in_words
from tests.core.test_evidence import judged

WELDON = 106_602, 315_672  # Fives and sixes in W. F. R. Weldon's throws of 1894.
THIRD = {"target": 1 / 3, "tolerance": default_tolerance(1 / 3)}
LIMIT = {"target": 0.015, "tolerance": 0.015}


@pytest.mark.parametrize(
    ("counts", "settings", "words"),
    [
        ((7, 10), {}, "undecided: may be inside or outside 0.5 ± 0.05"),
        ((5000, 10_000), {}, "fair within ±0.05 of 0.5"),
        ((52_000, 100_000), {}, "fair within ±0.05, but not exactly 0.5"),
        (WELDON, THIRD, "fair within ±0.03333, but not exactly 1/3"),
        ((9, 9), {}, "biased: above 0.5 ± 0.05"),
        ((0, 9), {}, "biased: below 0.5 ± 0.05"),
        ((1, 10_000), LIMIT, "fair within 0 to 0.03"),
        ((9, 9), {"target": None}, "undecided: it has no target"),
        (
            (90, 100),
            {"prior": parse_prior("biases(0,1)")},
            "biased: above 0.5 ± 0.05 (its flips rule out every bias in its prior)",
        ),
    ],
)
def test_a_verdict_always_gives_its_band(counts, settings, words):
    standard = Standard(**settings)
    (summary,) = Summaries(Spans.of([b"c"]), judged(*counts, standard), [standard]).each()

    assert verdict_in_words(summary) == words


@pytest.mark.parametrize("value", [1e-300, 4e-5, 0.99996, 1 - 1e-12, np.nextafter(1, 0)])
def test_a_probability_is_never_rounded_to_certainty(value):
    assert 0 < float(probability(value)) < 1


@pytest.mark.parametrize(("low", "high"), [(0.499999, 0.500001), (1e-6, 1.0001e-6), (1 - 3e-12, 1)])
def test_the_ends_of_a_narrow_interval_differ(low, high):
    shown_low, shown_high = map(float, interval(low, high).split(" to "))

    assert shown_high - shown_low == pytest.approx(high - low, rel=0.1, abs=0)
