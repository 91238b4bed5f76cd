import pytest

from streams import check, plan


@pytest.mark.parametrize(
    ("half_width", "safe", "classical"),
    [(0.05, 954, 385), (0.01, 32_563, 9604), (0.001, 4_490_000, 960_365)],
)
def test_flips_for_a_fair_coin(half_width, safe, classical):
    answer = plan(half_width=half_width)

    assert answer.safe_flips == pytest.approx(safe, rel=1e-3)
    assert answer.classical_flips == classical
    assert answer.credible_flips == pytest.approx(classical, abs=4)


@pytest.mark.parametrize("prior", ["uniform", "real-coin", "beta(500,500)"])
@pytest.mark.parametrize("kind", ["safe", "credible"])
def test_the_planned_flips_give_the_precision(prior, kind):
    more = getattr(plan("20/100", 0.01, bias=0.2, prior=prior), f"{kind}_flips")
    then = check((20 + round(0.2 * more), 80 + round(0.8 * more)), prior=prior)

    width = getattr(then, f"{kind}_high") - getattr(then, f"{kind}_low")
    assert width == pytest.approx(0.02, rel=1e-3)


def test_a_precise_coin_needs_no_more_and_some_precisions_cannot_be_had():
    assert (plan("5000/10000").safe_flips, plan("5000/10000").credible_flips) == (0, 0)
    assert plan(half_width=1e-9).safe_flips is None
    assert plan("1/2", prior="biases(0,1)").credible_flips is None


@pytest.mark.parametrize("flips", [0, 10, 100, 1000])
@pytest.mark.parametrize("bias", [None, 0.001, 0.999])
def test_a_rig_that_has_never_failed_gets_a_plan(flips, bias):
    answer = plan((0, flips), bias=bias, fair_range=(0, 0.03))
    assert answer.safe_flips >= answer.credible_flips >= 0
