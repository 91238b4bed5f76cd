import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import check, fleet, posterior
from streams.core.priors import parse_prior
from streams.questions.fleets import fit_factory
from tests.questions.test_checking import counts, is_finite


def pulled(heads, flips):
    return np.array([int(one.coin) for one in fleet(heads=heads, tails=flips - heads).pull], int)


def test_a_large_fleet_loses_its_bad_coins_and_keeps_the_good():
    heads = np.random.default_rng(6).binomial(5000, np.repeat([0.6, 0.55], [1000, 99_000]))
    low, _ = posterior(heads, 5000 - heads).interval()
    named = pulled(heads, 5000)

    assert (low[1000:] > 0.55).sum() == pytest.approx(2572, abs=150)
    assert (named >= 1000).sum() <= 2
    assert (named < 1000).sum() == pytest.approx(993, abs=10)


@pytest.mark.parametrize("bad", [0, 10])
def test_the_false_discovery_rate_holds_even_at_the_worst_look(bad):
    rng, biases = np.random.default_rng(7), np.repeat([0.65, 0.55, 0.45], [bad, 50 - bad, 50])
    worst, found = [], []
    for _ in range(60):
        heads = rng.binomial(50, biases, (30, 100)).cumsum(axis=0)
        lists = [pulled(heads[look], 50 * (look + 1)) for look in range(30)]
        worst.append(max((named >= bad).sum() / max(len(named), 1) for named in lists))
        found.append((lists[-1] < bad).sum())

    assert np.mean(worst) <= 0.05
    assert np.mean(found) >= 0.95 * bad


def test_each_coin_is_held_to_its_own_band_on_its_current_stretch():
    def coin(name, counts, changes=None, **settings):
        return msgspec.structs.replace(check(counts, **settings), coin=name, **changes or {})

    answer = fleet(
        [
            coin("line", "100/1000", fair_range=(0, 0.03)),
            coin("good line", "10/1000", fair_range=(0, 0.03)),
            coin("free", "900/1000", target=None),
            coin("mended", "900/1000", {"recent_flips": 100, "recent_heads": 50}),
            coin("stuck", "900/1000", {"verdict": "dependent"}),
            coin("impossible", "1/10", target=0),
        ]
    )

    assert [one.coin for one in answer.pull] == ["impossible", "line"]
    assert (answer.coins, answer.tested, answer.dependent) == (6, 4, ["stuck"])
    assert is_finite(answer)


def test_the_factorys_prior_is_recovered_and_improves_each_estimate():
    rng = np.random.default_rng(8)
    biases, flips = rng.beta(200, 200, 100_000), (10 ** rng.uniform(0.3, 3.7, 100_000)).astype(int)
    heads = rng.binomial(flips, biases)
    factory = fleet(heads=heads, tails=flips - heads).factory

    def error(prior):
        return np.sqrt(np.mean((posterior(heads, flips - heads, prior).mean - biases) ** 2))

    assert factory.strength == pytest.approx(400, abs=15)
    assert factory.mean == pytest.approx(0.5, abs=0.001)
    assert error(factory.prior) == pytest.approx(0.020, abs=0.002)
    assert error("uniform") == pytest.approx(0.087, abs=0.01)


def test_a_few_coins_that_agree_give_a_prior_that_flips_can_still_move():
    assert 50 < fleet(["50/100"] * 3).factory.strength < 300


@pytest.mark.kernels
@given(st.lists(st.tuples(counts, counts), max_size=5))
def test_any_fleet_gives_finite_figures_and_a_prior_that_can_be_pasted(coins):
    answer = fleet(coins)

    assert is_finite(answer)
    assert answer.factory is None or len(parse_prior(answer.factory.prior).betas) == 1


def test_what_is_in_effect_one_coin_gives_no_factory_prior():
    assert fit_factory(np.array([81.0, 1.0]), np.array([1001.0, 2.0])) is None
