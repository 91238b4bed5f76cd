import re

import msgspec
import numpy as np
import pytest

import streams
from streams import Table, posterior


def test_every_export_can_be_imported_and_nothing_else():
    assert all(getattr(streams, name).__name__ == name for name in streams.__all__)
    assert not hasattr(streams, "nothing")


def test_a_posterior_from_counts():
    belief = posterior(7, 3)

    assert (belief.map, belief.mean, belief.sd) == pytest.approx((0.7, 2 / 3, 0.130744090092123))
    assert belief.density(0.7) == pytest.approx(2.935107252, rel=1e-12)
    assert belief.density(0.2) == pytest.approx(1320 * 0.2**7 * 0.8**3, rel=1e-12)
    assert list(map(belief.quantile, (0.025, 0.5, 0.975))) == pytest.approx(
        [0.390257440427579, 0.676195537414813, 0.890736556180902], rel=1e-12
    )
    assert belief.probability(0.5, 1) == pytest.approx(0.88671875, rel=1e-12)
    assert posterior(150, 350, "grid").probability(0.3, 0.3) == pytest.approx(0.194930971294953)
    assert posterior(0, 0).map is None


@pytest.mark.parametrize("prior", ["uniform", "grid", "real-coin"])
def test_arrays_of_counts_give_arrays_of_the_same_figures(prior):
    many, one = posterior([[0], [7]], [0, 3, 9], prior), posterior(7, 3, prior)

    assert many.mean.shape == (2, 3)
    assert (many.mean[1, 1], many.map[1, 1], many.interval()[0][1, 1]) == (
        one.mean, one.map, one.interval()[0],
    )  # fmt: skip
    assert posterior([], [], prior).mean.tolist() == []


@pytest.mark.parametrize("prior", ["uniform", "grid", "point(0.5)+real-coin"])
def test_flip_by_flip_in_batches_or_from_counts_gives_the_same_posterior(prior):
    flips, table = np.random.default_rng(12).random(300) < 0.3, Table(prior=prior)
    for flip in flips:
        table.add("singly", flip)
    for batch in np.split(flips, [0, 7, 200]):
        table.add("batches", batch)
    table.add("text", "".join(np.where(flips, "H", "T")))
    table.add_columns(["columns"] * 300, flips)
    table.add_events({"coin": "events", "outcome": bool(flip)} for flip in flips)
    table.add_counts("counts", flips.sum(), (~flips).sum())

    belief = posterior(flips.sum(), (~flips).sum(), prior)
    assert len(table) == 6
    assert {(s.mean, s.sd, s.map, s.credible_low, s.credible_high) for s in table} == {
        (belief.mean, belief.sd, belief.map, *belief.interval())
    }


def test_rules_choose_each_coins_prior_and_band():
    table = Table(
        prior="real-coin", rules={"line-*": {"fair_range": (0, 0.03)}, "7": {"prior": "grid"}}
    )
    table.add_columns(["line-1", 7, "other", "7"], [0, 1, 1, 1])

    assert [(s.coin, s.flips, s.prior, s.target) for s in table.summaries()] == [
        ("line-1", 1, "real-coin", 0.015), ("7", 2, "grid", 0.5), ("other", 1, "real-coin", 0.5),
    ]  # fmt: skip


def test_events_that_cannot_be_read_come_back_and_duplicates_count_once():
    table, event = Table(), {"coin": "a", "flips": "HH", "boot": 1, "seq": 1}

    rejects = table.add_events([event, msgspec.json.encode(event), '{"coin": "a", "outcome": 2}'])

    assert [(reject.place, reject.reason) for reject in rejects] == [(2, "unknown_outcome")]
    assert (table.summary("a").flips, table.summary("a").duplicates) == (2, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: posterior(-1, 3), "heads is -1; use a whole number from 0"),
        (lambda: posterior([1, 2], [3, 2.5]), "tails is 2.5; use a whole number"),
        (lambda: posterior([1, np.nan], 3), "heads is nan"),
        (lambda: posterior(["many"], 3), "heads is 'many'"),
        (lambda: posterior([1, 2], [1, 2, 3]), "heads (2,), tails (3,)"),
        (lambda: posterior(1, 1, "flat"), "prior is 'flat'; use uniform"),
        (lambda: posterior(1, 1, "biases(0,1)"), "can give 1 heads and 1 tails"),
        (lambda: posterior(1, 1).probability(0.6, 0.4), "is 0.4; use a number from 0.6 to 1"),
        (lambda: streams.check("11/10"), "heads in 11/10 is '11'; use a whole number from 0 to 10"),
        (lambda: streams.check("7/10", target=1.5), "target is 1.5; use a number from 0 to 1"),
        (lambda: streams.check("7/10", fair_range=(0.5, 0.5)), "fair_range is '0.5 0.5'"),
        (lambda: streams.check("7/10", priors="grid"), "'priors' is unknown; use prior, target"),
        (lambda: streams.fleet(heads=[1]), "both heads and tails"),
        (lambda: streams.die([1, 2], weights=[0, 0]), "weights are 0,0; give every face a weight"),
        (
            lambda: streams.forecasts([0.5, 1.2], [1, 0]),
            "forecast is 1.2; use a number from 0 to 1",
        ),
        (lambda: streams.forecasts([0.5], [2]), "is 2; use a whole number from 0 to 1"),
        (lambda: Table().add("a", [0, 2]), "outcome is 2"),
        (lambda: Table().add("a", "HX"), '"HX" is neither'),
        (lambda: Table().add("", "H"), "text of 1 to 256 bytes"),
        (lambda: Table().summary("a"), "'a' is unknown"),
    ],
)
def test_bad_input_is_named_with_what_is_allowed(call, message):
    with pytest.raises(streams.FlipstreamError, match=re.escape(message)):
        call()
