import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats

from streams import check, compare, posterior
from streams.core.priors import parse_prior
from streams.questions.comparison import safe_winner
from tests.questions.test_checking import counts, is_finite, priors
from tests.support import exact

COIN = check("0/0")


def test_seven_in_ten_against_five_in_ten():
    answer = compare("7/10", "5/10")

    assert answer.p_a_greater == pytest.approx(0.806501547988, abs=1e-12)
    assert answer.winner is None


def test_two_untried_coins_differ_by_a_triangular_distribution():
    answer = compare("0/0", "0/0")

    assert (-answer.credible_low, answer.credible_high) == pytest.approx([1 - 0.05**0.5] * 2)


@pytest.mark.parametrize(
    ("a", "b"),
    [((7, 3), (6 * 10**11, 4 * 10**11)), ((0, 10**12), (3, 10**12)), ((40, 0), (10**12, 0)),
     ((1, 1), (0, 10**9)), ((300, 700), (3 * 10**7, 7 * 10**7)), ((12, 10**6), (999, 10**8))],
)  # fmt: skip
def test_the_chance_is_right_when_counts_differ_by_orders_of_magnitude(a, b):
    # With whole shapes, P(A > B) is a finite sum of beta functions.
    (a1, a2), (b1, b2), mp = np.add(a, 1).tolist(), np.add(b, 1).tolist(), exact.mp
    terms = (
        exact.log_beta(b1 + i, a2 + b2) - exact.log_beta(1 + i, a2) - mp.log(a2 + i)
        for i in range(a1)
    )
    truth = float(sum(mp.exp(term - exact.log_beta(b1, b2)) for term in terms))

    assert compare(a, b).p_a_greater == pytest.approx(truth, abs=1e-7)
    assert compare(b, a).p_a_greater == pytest.approx(1 - truth, abs=1e-7)
    assert compare(a[::-1], b[::-1]).p_b_greater == pytest.approx(truth, abs=1e-7)


def test_against_a_coin_that_is_known_the_interval_is_the_other_coins():
    answer = compare("7/10", (6 * 10**11, 4 * 10**11))

    ends = answer.credible_low + 0.6, answer.credible_high + 0.6
    assert ends == pytest.approx(posterior(7, 3).interval(), abs=1e-8)


def test_on_the_grid_biases_can_be_equal():
    a, b = (stats.binom.pmf(heads, 10, np.arange(101) / 100) for heads in (7, 5))
    differences = np.convolve(a / a.sum(), b[::-1] / b.sum())
    ends = (differences.cumsum().searchsorted([0.025, 0.975]) - 100) / 100

    answer = compare("7/10", "5/10", prior="grid")

    assert answer.p_a_greater == pytest.approx(differences[101:].sum())
    assert answer.p_b_greater == pytest.approx(differences[:100].sum())
    assert [answer.credible_low, answer.credible_high] == ends.tolist()


def test_mixtures_agree_with_sampling():
    rng, prior, size = np.random.default_rng(3), "point(0.5)+real-coin+jeffreys", 200_000

    def sample(*counts):
        truth = exact.Posterior(parse_prior(prior), *counts)
        draws = [
            stats.beta.rvs(float(a), float(b), size=size, random_state=rng)
            for _, a, b in truth.betas
        ]
        weights = [float(part[0]) for part in truth.betas + truth.points]
        return np.choose(rng.choice(len(weights), size, p=weights), [*draws, 0.5])

    differences, answer = sample(30, 10) - sample(2, 4), compare((30, 10), (2, 4), prior=prior)

    assert answer.p_a_greater == pytest.approx((differences > 0).mean(), abs=0.004)
    assert (differences < answer.credible_low).mean() == pytest.approx(0.025, abs=0.002)
    assert (differences > answer.credible_high).mean() == pytest.approx(0.025, abs=0.002)


def first_winners(biases, batch_sizes, pairs, looks):
    flips = np.outer(np.arange(1, looks + 1), batch_sizes).tolist()
    heads = np.random.default_rng(4).binomial(batch_sizes, biases, (pairs, looks, 2)).cumsum(axis=1)
    for path in heads.tolist():
        states = (
            [
                msgspec.structs.replace(COIN, recent_heads=h, recent_flips=n)
                for h, n in zip(*state, strict=True)
            ]
            for state in zip(path, flips, strict=True)
        )
        yield next(filter(None, (safe_winner(*state, 0.95) for state in states)), None)


@pytest.mark.parametrize("batch_sizes", [(50, 50), (20, 10**9)])
def test_looking_after_every_batch_rarely_parts_equal_coins_and_finds_the_better(batch_sizes):
    equal = list(first_winners((0.5, 0.5), batch_sizes, pairs=150, looks=40))
    unequal = list(first_winners((0.6, 0.45), batch_sizes, pairs=40, looks=40))

    assert equal.count(None) >= 0.95 * 150
    assert unequal.count("a") >= 0.9 * 40
    assert "b" not in unequal


def test_a_winner_is_named_by_its_current_stretch_and_never_if_dependent():
    high, low = check("900/1000"), check("500/1000")
    changed = msgspec.structs.replace(high, changes=1, recent_flips=100, recent_heads=50)

    assert compare(high, low).winner == compare(low, high).winner == "900/1000"
    assert compare(changed, low).winner is None
    assert compare(high, msgspec.structs.replace(low, verdict="dependent")).winner is None


@pytest.mark.kernels
@settings(max_examples=30)
@given(counts, counts, counts, counts, priors)
def test_every_figure_is_finite(a_heads, a_tails, b_heads, b_tails, prior):
    answer = compare((a_heads, a_tails), (b_heads, b_tails), prior=prior)

    assert is_finite(answer)
    assert -1 <= answer.credible_low <= answer.credible_high <= 1
    assert answer.p_a_greater + answer.p_b_greater <= 1 + 1e-7
