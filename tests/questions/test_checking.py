import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streams
from streams import check
from tests.core.test_posterior import MIXTURES
from tests.support import exact

counts = st.integers(0, 30) | st.integers(0, 5 * 10**14)
priors = st.sampled_from(["uniform", "jeffreys", "beta(1e12,1e-6)", "point(0.5)", *MIXTURES])


def is_finite(answer):
    def numbers(value):
        if isinstance(value, dict | list):
            return [
                n for v in (value.values() if type(value) is dict else value) for n in numbers(v)
            ]
        return [value] if isinstance(value, float) else []

    return all(map(math.isfinite, numbers(msgspec.to_builtins(answer)))) and answer.lines()


def test_seven_heads_in_ten():
    answer = check("7/10")
    found = answer.p_fair_before, answer.p_fair, answer.p_above_target, answer.bayes_factor

    assert found == pytest.approx((0.1, 0.130159476131641, 0.88671875, 1.2890625), rel=1e-12)
    assert check((7, 3)) == answer


def test_weldons_dice_are_fair_but_not_exactly_a_third():
    # W. F. R. Weldon (1894): fives and sixes in 26,306 throws of twelve dice.
    answer = check("106602/315672", target=1 / 3)

    assert answer.verdict == "fair"
    assert "fair within the band, but not exactly 1/3" in " ".join(answer.lines())


def test_the_bayes_factor_turns_prior_odds_into_posterior_odds():
    answer = check("7/10", prior="3*point(0.5)+uniform", tolerance=0)

    assert answer.p_fair_before == 0.75
    assert answer.p_fair / (1 - answer.p_fair) == pytest.approx(3 * answer.bayes_factor)
    assert check("7/10", prior="point(0.5)").bayes_factor is None
    assert check("0/0", prior="grid").p_above_target == pytest.approx(50 / 101)


@pytest.mark.parametrize("heads", [500_001_000_000, 600_000_000_000])
def test_the_bayes_factor_agrees_with_mpmath_at_a_trillion_flips(heads):
    tails = 10**12 - heads
    log = exact.log_likelihood(heads, tails, 0.5) - exact.log_marginal(heads, tails, 1, 1)

    assert check((heads, tails)).log10_bayes_factor == pytest.approx(log / math.log(10), rel=1e-9)


def test_a_ruled_out_prior_still_gets_a_verdict_but_no_prediction():
    answer = check("90/100", prior="biases(0,1)")

    assert (answer.verdict, answer.mean, answer.p_fair, answer.bayes_factor) == (
        "biased",
        *[None] * 3,
    )
    assert "No bias in the prior can give these flips" in " ".join(answer.lines())
    with pytest.raises(streams.FlipstreamError, match="can give 90 heads and 10 tails"):
        streams.predict(answer)


def test_a_summary_keeps_its_settings_but_for_those_given():
    summary = check("30/1000", fair_range=(0, 0.05), prior="jeffreys", level=0.9)

    assert check(summary) == summary
    assert check(summary, prior="grid") == check(
        "30/1000", fair_range=(0, 0.05), prior="grid", level=0.9
    )
    assert check(summary, target=0.2).tolerance == 0.02
    assert check(summary, target=None).p_fair is None


@given(
    counts, counts, priors, st.sampled_from([0.5, 0, 1, 1e-9, None]), st.sampled_from([0, 0.05, 1])
)
def test_every_figure_is_finite(heads, tails, prior, target, tolerance):
    assert is_finite(check((heads, tails), prior=prior, target=target, tolerance=tolerance))
