from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
from PIL import Image

import streams
from streams import plots
from streams.core.batch import Batch
from streams.core.course import course
from streams.core.events import COUNTS, SEQUENCE, Event, Flips
from streams.core.standards import Standard

NAME = r"$\bad{x}$ <b>&_"


def sequence(flips, coin=b"c", **identity):
    return Event(coin, Flips(SEQUENCE, len(flips), 0, np.packbits(flips).tobytes()), **identity)


def summary_after(flips, **settings):
    table = streams.Table(**settings)
    table.add(NAME, flips)
    return table.summary(NAME)


@pytest.mark.kernels
def test_a_course_is_what_the_table_showed_at_each_point_and_marks_the_change():
    flips = np.random.default_rng(11).random(5001) < np.repeat([0.5, 0.9], [3000, 2001])
    first, second = sequence(flips[:1234], boot=1, seq=1), sequence(flips[1234:-1], boot=1, seq=2)
    last = Event(b"c", Flips(COUNTS, 1, int(flips[-1])))
    batches = [Batch.of([first, sequence(flips, b"other"), first]), Batch.of([second, first, last])]

    figures = course(batches, "c", Standard())

    (change,) = np.flatnonzero(np.diff(figures["changes"])) + 1
    assert figures["flips"][[0, 1, 500, -1]].tolist() == [0, 1, 500, 5001]
    assert figures["recent_flips"][change] == 0
    for point in figures[[7, change - 1, change, -1]]:
        expected = summary_after(flips[: point["flips"]])
        assert all(point[n] == getattr(expected, n) for n in ("mean", "safe_low", "changes"))


def texts_of(figure, path):
    plots.save(figure, path)
    return "\n".join(ElementTree.parse(path).getroot().itertext())


@pytest.mark.parametrize(
    "draw",
    [
        lambda coin: plots.history(coin, course([Batch.of([sequence([1, 0])])], "c", Standard())),
        lambda coin: plots.comparison(streams.compare(coin, "1/2")),
        lambda coin: plots.prediction(streams.predict(coin, 10)),
        lambda coin: plots.fleet([coin, "0/0"]),
        lambda coin: plots.die(streams.die([1, 2], faces=[coin.coin, "other"])),
    ],
)
def test_a_name_with_dollars_or_markup_is_drawn_as_text(draw, tmp_path):
    coin = summary_after([1, 0], prior="point(0.5)+jeffreys")
    coin = msgspec.structs.replace(coin, coin=f"{NAME}\x1b")

    assert f"{NAME}\\x1b" in texts_of(draw(coin), tmp_path / "picture.svg")


def test_the_band_and_the_curves_are_where_the_figures_say():
    (axes,) = plots.posterior("7/10").axes
    prior, posterior, credible, safe = axes.lines

    assert axes.patches[0].get_bbox().intervalx == pytest.approx((0.45, 0.55))
    assert prior.get_ydata() == pytest.approx(1)
    assert max(posterior.get_ydata()) == pytest.approx(2.935107252, abs=1e-4)
    assert credible.get_xdata() == pytest.approx((0.3903, 0.8907), abs=1e-4)
    assert safe.get_xdata() == pytest.approx((0.2677, 0.9631), abs=1e-4)


def test_the_predictive_bars_hold_all_the_probability():
    heights, edges, _ = (
        plots.prediction(streams.predict("7/10", 10_000)).axes[0].patches[0].get_data()
    )

    assert heights @ np.diff(edges) == pytest.approx(1, abs=1e-3)


def test_a_large_fleet_is_a_cloud_with_the_coins_to_pull_marked(tmp_path):
    texts = texts_of(plots.fleet(["50/100"] * 50 + ["900/1000"] * 3), tmp_path / "fleet.svg")

    assert "keep (50)" in texts
    assert "pull (3)" in texts


def test_an_animation_has_a_frame_for_each_early_flip(tmp_path):
    figures = course([Batch.of([sequence([1, 0, 0])])], "c", Standard())

    plots.animate(summary_after([1, 0, 0], prior="grid"), figures, tmp_path / "coin.gif")

    with Image.open(tmp_path / "coin.gif") as animation:
        assert animation.n_frames == 4
