import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streams import die
from streams.questions.dice import log_evidence
from tests.core.test_evidence import sampled
from tests.questions.test_checking import is_finite
from tests.support.exact import mp

EVEN = np.full(6, 1 / 6)


@pytest.mark.parametrize(
    "counts", [[0, 0, 0], [5, 0, 9], [0, 0, 10**12], [10**11 + 10**6, 2 * 10**11, 5 * 10**11]]
)
def test_the_evidence_agrees_with_mpmath(counts):
    stated = [mp.mpf(1) / 8, mp.mpf(2) / 8, mp.mpf(5) / 8]

    def log_beta(shapes):
        return sum(map(mp.loggamma, shapes)) - mp.loggamma(sum(shapes))

    def marginal(shapes):
        return mp.exp(
            log_beta([a + n for a, n in zip(shapes, counts, strict=True)]) - log_beta(shapes)
        )

    mixture = (marginal([48 * p for p in stated]) + marginal([2, 2, 2])) / 2
    truth = mp.log10(mixture) - sum(n * mp.log10(p) for n, p in zip(counts, stated, strict=True))

    assert die(counts, weights=[1, 2, 5]).log10_evidence == pytest.approx(truth, rel=1e-9, abs=1e-9)


def test_each_face_has_its_share_of_the_dirichlet_posterior():
    six, truth = die([1, 2, 3, 4, 5, 9]).faces[5], stats.beta(10, 20)

    found = six.mean, six.sd, six.credible_low, six.credible_high
    assert found == pytest.approx((truth.mean(), truth.std(), *truth.interval(0.95)))


def share_flagged(chances, dice, looks, rolls_per_look):
    paths = np.random.default_rng(9).multinomial(rolls_per_look, chances, (dice, looks)).cumsum(1)
    return np.mean([any(log_evidence(c, EVEN)[1] >= math.log(20) for c in p) for p in paths * 1.0])


def test_fair_dice_are_rarely_flagged_however_often_they_are_looked_at():
    assert share_flagged(EVEN, dice=200, looks=50, rolls_per_look=20) <= 0.05


def test_half_of_the_dice_with_a_six_at_two_fifths_show_within_38_rolls():
    assert share_flagged([0.12] * 5 + [0.4], dice=200, looks=38, rolls_per_look=1) == sampled(
        0.5, 200
    )


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ([10] * 6, "undecided"),
        ([10] * 5 + [50], "biased"),
        ([10_000] * 6, "fair within a tenth of each stated chance$"),
        ([100_000] * 5 + [104_000], "fair within a tenth of each stated chance, but not exactly"),
    ],
)
def test_the_verdict(counts, words):
    assert f"{die(counts).verdict_in_words()}$".startswith(words)


@given(st.lists(st.integers(0, 20) | st.integers(0, 10**14), min_size=2, max_size=8))
def test_every_figure_is_finite(counts):
    assert is_finite(die(counts))
