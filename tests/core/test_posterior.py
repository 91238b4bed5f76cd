import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streams.core.mixture import mixture_of
from streams.core.posterior import curve, describe
from streams.core.priors import parse_prior
from tests.core.test_beta import counts
from tests.core.test_beta import figures as figures_of
from tests.support import exact

THREE = "biases(0.25:0.3,0.5:0.4,0.75:0.3)"
MIXTURES = [
    "grid", "real-coin", THREE, "point(0.5)+uniform", "beta(2,30)+beta(30,2)+0.1*jeffreys",
    "point(0)+point(1)+8*beta(3,3)",
]  # fmt: skip


def figures(name, *arguments, **settings):
    return figures_of(parse_prior(name), *arguments, **settings)


def masses(name, heads, tails):
    drawn = curve(parse_prior(name), heads, tails)
    return dict(zip(drawn.point_biases.tolist(), drawn.point_masses.tolist(), strict=True))


def close(value):
    return pytest.approx(value, rel=1e-12, abs=0)


def test_seven_heads_in_ten_under_the_uniform_prior():
    found = figures("uniform", 7, 3)

    assert found[:5] == close((8, 4, 2 / 3, 0.130744090092123, 0.7))
    assert found[5:] == close((0.390257440427579, 0.890736556180902, 0.130159476131641))
    assert figures("uniform", 0, 0).p_fair == close(0.1)


def test_the_grid():
    assert masses("grid", 1, 0)[0.72] == close(0.0142574257425743)
    assert figures("grid", 1, 0).mean == close(0.67)
    assert masses("grid", 7, 3)[0.7] == close(0.0293510692946104)
    assert figures("grid", 7, 3).mean == close(0.666666703260021)
    assert figures("grid", 7, 3).p_fair == close(0.143442357464047)
    assert masses("grid", 150, 350)[0.3] == close(0.194930971294953)


def test_three_listed_biases():
    assert masses(THREE, 7, 3) == close(
        {0.25: 0.00754330415347364, 0.5: 0.381449059415161, 0.75: 0.611007636431365}
    )


@pytest.mark.parametrize(
    ("heads", "tails"),
    [(0, 0), (7, 3), (0, 25), (25, 0), (560, 440), (0, 10**12), (10**12, 0), (2, 10**12),
     (500_002_500_000, 499_997_500_000), (3 * 10**11, 7 * 10**11)],
)  # fmt: skip
@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_and_grids_agree_with_mpmath(name, heads, tails):
    truth, found = exact.Posterior(parse_prior(name), heads, tails), figures(name, heads, tails)

    assert math.isnan(found.alpha)
    assert found.mean == pytest.approx(float(truth.mean), rel=1e-10, abs=1e-300)
    assert found.sd == pytest.approx(float(truth.sd), rel=1e-7, abs=1e-18)
    assert truth.is_quantile(found.credible_low, 0.025)
    assert truth.is_quantile(found.credible_high, 0.975)
    assert found.p_fair == pytest.approx(float(truth.mass(0.45, 0.55)), abs=1e-7)


@pytest.mark.parametrize(
    ("name", "heads", "tails", "mode"),
    [
        ("uniform", 0, 0, None), ("jeffreys", 0, 0, None), ("uniform", 0, 4, 0),
        ("jeffreys", 4, 0, 1), ("grid", 0, 0, None), ("grid", 7, 3, 0.7),
        ("biases(0.25,0.75)", 5, 5, None), ("point(0.5)+uniform", 7, 3, 0.5),
        ("point(0.5)+uniform", 70, 30, 0.7), ("real-coin", 0, 0, 0.5), ("real-coin", 50, 0, 1),
        ("beta(2,30)+beta(30,2)", 0, 0, None), ("uniform+jeffreys", 0, 3, 0),
    ],
)  # fmt: skip
def test_the_mode_is_missing_where_no_single_one_exists(name, heads, tails, mode):
    expected = pytest.approx(math.nan if mode is None else mode, nan_ok=True)

    assert figures(name, heads, tails).map == expected


@pytest.mark.parametrize(("heads", "tails"), [(7, 3), (70, 30), (560, 440), (5800, 4200)])
def test_a_mixtures_mode_is_the_top_of_its_density(heads, tails):
    biases = np.linspace(0.4, 0.8, 40_001)
    parts = exact.Posterior(parse_prior("real-coin"), heads, tails).betas
    density = sum(float(w) * stats.beta.pdf(biases, float(a), float(b)) for w, a, b in parts)

    assert figures("real-coin", heads, tails).map == pytest.approx(
        biases[density.argmax()], abs=1e-5
    )


def test_a_prior_that_is_ruled_out_has_no_figures_and_no_curve():
    assert np.isnan(figures("biases(0,1)", 1, 1)).all()
    assert [len(column) for column in curve(parse_prior("biases(0,1)"), 1, 1)] == [0] * 4
    assert figures("biases(0,1)", 3, 0).mean == 1


@pytest.mark.parametrize("name", ["uniform", *MIXTURES])
def test_bayes_rule_flip_by_flip_gives_the_posterior_from_counts(name):
    flips = np.random.default_rng(1).random(200) < 0.6
    stepwise = prior = mixture_of(parse_prior(name))
    for is_head in flips:
        stepwise, _ = stepwise.after(is_head, not is_head)
    at_once, _ = prior.after(flips.sum(), (~flips).sum())

    for found, expected in zip(stepwise, at_once, strict=True):
        assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["uniform", "grid", "real-coin"])
def test_a_coins_figures_do_not_depend_on_the_coins_beside_it(name):
    heads, tails = np.random.default_rng(2).integers(0, 12, (2, 200)).astype(float)
    together = np.array(describe(parse_prior(name), heads, tails, 0.95, (0.45, 0.55))).T

    alone = [figures(name, *counts) for counts in zip(heads, tails, strict=True)]
    np.testing.assert_array_equal(together, alone)


@pytest.mark.kernels
@given(st.sampled_from(MIXTURES), counts, counts, st.floats(0.01, 1 - 1e-12))
def test_a_mixtures_figures_and_curve_are_always_finite(name, heads, tails, level):
    found = figures(name, heads, tails, level)

    assert 0 <= found.credible_low <= found.credible_high <= 1
    assert all(0 <= figure <= 1 for figure in (found.mean, found.sd, found.p_fair))
    assert math.isnan(found.map) or 0 <= found.map <= 1
    assert np.isfinite(np.concatenate(curve(parse_prior(name), heads, tails))).all()


@pytest.mark.parametrize(("heads", "tails"), [(0, 0), (7, 3), (3 * 10**11, 7 * 10**11)])
def test_a_curve_holds_all_the_probability(heads, tails):
    drawn = curve(parse_prior("point(0.5)+real-coin"), heads, tails)
    inside = drawn.density > 0

    area = np.trapezoid(drawn.density[inside], drawn.biases[inside])
    assert area + drawn.point_masses.sum() == pytest.approx(1, abs=1e-3)
