import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from streams import predict
from streams.core.priors import parse_prior
from tests.core.test_posterior import THREE
from tests.questions.test_checking import counts, is_finite, priors
from tests.support import exact


@pytest.mark.parametrize(
    ("coin", "flips", "prior", "mean", "sd"),
    [
        ("0/0", 10_000, THREE, 5000, 1937.04026803781),
        ("7/10", 10_000, "uniform", 20_000 / 3, 1308.22513026352),
        ("0/0", 5, "point(0.9)", 4.5, 0.45**0.5),
    ],
)
def test_mean_and_sd_come_from_the_whole_posterior(coin, flips, prior, mean, sd):
    answer = predict(coin, flips, prior=prior)

    assert (answer.mean, answer.sd) == pytest.approx((mean, sd), rel=1e-12)


@pytest.mark.parametrize("flips", [1, 12, 3000])
@pytest.mark.parametrize(("heads", "tails"), [(0, 0), (7, 3), (0, 500), (6000, 4000)])
@pytest.mark.parametrize("prior", ["jeffreys", "real-coin", THREE, "point(0)+beta(0.05,3)"])
def test_interval_and_tails_agree_with_summed_beta_binomials(prior, heads, tails, flips):
    truth, k = exact.Posterior(parse_prior(prior), heads, tails), np.arange(flips + 1)
    pmf = sum(
        float(w) * stats.betabinom.pmf(k, flips, float(a), float(b)) for w, a, b in truth.betas
    )
    pmf += sum(float(w) * stats.binom.pmf(k, flips, float(bias)) for w, bias in truth.points)
    edge = round(pmf @ k)

    answer = predict((heads, tails), flips, at_least=edge, at_most=edge, prior=prior)

    assert [answer.low, answer.high] == pmf.cumsum().searchsorted([0.025, 0.975]).tolist()
    assert answer.p_at_least == pytest.approx(pmf[edge:].sum(), abs=1e-7)
    assert answer.p_at_most == pytest.approx(pmf[: edge + 1].sum(), abs=1e-7)


def test_very_many_future_flips_land_as_the_bias_is_believed_to_be():
    answer = predict("7/10", 10**15)

    assert (answer.low, answer.high) == pytest.approx((0.390257440427579e15, 0.890736556180902e15))
    assert answer.p_at_least == pytest.approx(0.88671875)


@pytest.mark.kernels
@settings(max_examples=30)
@given(counts, counts, priors, st.integers(1, 10) | st.integers(1, 10**15))
def test_every_figure_is_finite(heads, tails, prior, flips):
    answer = predict((heads, tails), flips, prior=prior)

    assert is_finite(answer)
    assert 0 <= answer.low <= answer.high <= flips
    assert answer.p_at_least + answer.p_at_most <= 1 + 1e-7
