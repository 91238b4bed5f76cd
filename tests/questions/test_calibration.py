import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from streams import forecasts
from tests.core.test_evidence import sampled
from tests.questions.test_checking import is_finite

CHANCES = np.arange(1, 10) / 10


def test_many_flips_at_one_forecast():
    answer = forecasts(0.65, 6348, 10_000)

    assert (answer.expected_heads, answer.variance) == pytest.approx((6500, 2275))
    assert answer.z == pytest.approx(-3.187, abs=5e-4)
    assert answer.log10_evidence == pytest.approx(
        forecasts([0.65] * 10_000, np.arange(10_000) < 6348).log10_evidence
    )


def test_the_brier_score_and_the_reliability_table():
    answer = forecasts([0.3, 0.35, 0.9, 1.0], [0, 1, True, 1])

    assert answer.brier == pytest.approx((0.09 + 0.4225 + 0.01) / 4)
    assert [(b.low, b.flips, b.heads, b.head_rate) for b in answer.reliability] == [
        (0.3, 2, 1, 0.5),
        (0.9, 2, 2, 1.0),
    ]
    assert [b.mean_forecast for b in answer.reliability] == pytest.approx([0.325, 0.95])


def share_flagged(truth, runs, looks, flips_per_look):
    rng = np.random.default_rng(10)
    flips = rng.multinomial(flips_per_look, [1 / 9] * 9, (runs, looks))
    paths = zip(rng.binomial(flips, truth).cumsum(1), flips.cumsum(1), strict=True)
    return np.mean(
        [any(forecasts(CHANCES, *look).fault for look in zip(*path, strict=True)) for path in paths]
    )


def test_calibrated_forecasts_are_rarely_flagged_however_often_they_are_looked_at():
    assert share_flagged(CHANCES, runs=100, looks=30, flips_per_look=100) <= 0.05


def test_half_of_the_forecasters_with_a_shift_of_a_fifth_show_in_about_1117_flips():
    shifted = expit(logit(CHANCES) + 0.2)

    assert share_flagged(shifted, runs=100, looks=20, flips_per_look=56) == sampled(0.5, 100)


@pytest.mark.parametrize(
    ("shift", "scale", "fault"),
    [
        (0.3, 1, "too low"),
        (-0.3, 1, "too high"),
        (0, 0.6, "overconfident"),
        (0, 1.5, "underconfident"),
    ],
)
def test_the_verdict_says_how_the_forecasts_are_wrong(shift, scale, fault):
    heads = np.round(1000 * expit(shift + scale * logit(CHANCES)))

    assert forecasts(CHANCES, heads, 1000).verdict_in_words().endswith(fault)


def test_one_impossible_outcome_is_conclusive():
    answer = forecasts([0, 0.5], [1, 1])

    assert (answer.verdict, answer.log10_evidence) == ("miscalibrated", None)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1))
def test_every_figure_is_finite(rows):
    assert is_finite(forecasts(*zip(*rows, strict=True)))
