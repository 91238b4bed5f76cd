import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streams.core.posterior import describe
from streams.core.priors import parse_prior
from tests.support import exact

COUNTS = [
    (0, 0), (1, 0), (0, 1), (7, 3), (0, 40), (150, 350), (198, 198), (199, 199), (199, 10**6),
    (999, 999), (999, 177_827_940), (177_827_940, 999), (1000, 10**12), (5500, 4500),
    (0, 10**12), (10**12, 0), (3, 10**12), (10**12, 3), (10**12, 250), (10**6, 10**12),
    (450_000_200_000, 549_999_800_000), (5 * 10**11, 5 * 10**11), (3 * 10**14, 7 * 10**14),
]  # fmt: skip


def figures(prior, heads, tails, level=0.95, band=(0.45, 0.55)):
    found = describe(prior, np.array([float(heads)]), np.array([float(tails)]), level, band)
    return type(found)(*(float(column[0]) for column in found))


@pytest.mark.parametrize(("heads", "tails"), COUNTS)
@pytest.mark.parametrize(("name", "level"), [("uniform", 0.95), ("jeffreys", 0.999)])
def test_mean_interval_and_band_mass_agree_with_mpmath(name, level, heads, tails):
    prior = parse_prior(name)
    truth = exact.Posterior(prior, heads, tails)
    band = float(max(truth.mean - truth.sd / 2, 0)), float(min(truth.mean + 2 * truth.sd, 1))
    found = figures(prior, heads, tails, level, band)

    assert found.mean == pytest.approx(float(truth.mean), rel=1e-14, abs=0)
    assert found.sd == pytest.approx(float(truth.sd), rel=1e-12, abs=0)
    assert truth.is_quantile(found.credible_low, (1 - level) / 2)
    assert truth.is_quantile(found.credible_high, (1 + level) / 2)
    assert found.p_fair == pytest.approx(float(truth.mass(*band)), abs=1e-7)


@pytest.mark.parametrize("name", ["beta(1e-6,1e-6)", "beta(0.01,3)", "beta(1e12,1e-6)"])
@pytest.mark.parametrize(("heads", "tails"), [(0, 0), (0, 5), (5, 0)])
def test_extreme_priors_agree_with_mpmath(name, heads, tails):
    prior = parse_prior(name)
    truth, found = exact.Posterior(prior, heads, tails), figures(prior, heads, tails)

    assert truth.is_quantile(found.credible_low, 0.025)
    assert truth.is_quantile(found.credible_high, 0.975)
    assert found.p_fair == pytest.approx(float(truth.mass(0.45, 0.55)), abs=1e-12)


@pytest.mark.parametrize(("heads", "tails"), [(100, 0), (900, 100), (300, 700), (2000, 8000)])
def test_a_tiny_band_mass_keeps_its_digits(heads, tails):
    truth = stats.beta(min(heads, tails) + 1, max(heads, tails) + 1)
    found = figures(parse_prior("uniform"), heads, tails).p_fair

    assert found == pytest.approx(truth.sf(0.45) - truth.sf(0.55), rel=1e-8, abs=1e-300)


counts = st.integers(0, 300) | st.integers(0, 10**6) | st.integers(0, 10**15)


@pytest.mark.kernels
@given(
    counts, counts, st.floats(1e-9, 1 - 1e-12), st.lists(st.floats(0, 1), min_size=2, max_size=2)
)
def test_figures_are_ordered_and_mirror_when_heads_and_tails_swap(heads, tails, level, ends):
    prior = parse_prior("jeffreys")
    found = figures(prior, heads, tails, level, sorted(ends))
    mirrored = figures(prior, tails, heads, level)

    assert 0 <= found.credible_low <= found.credible_high <= 1
    assert 0 <= found.p_fair <= 1
    assert found.credible_low == pytest.approx(1 - mirrored.credible_high, abs=1e-15)
