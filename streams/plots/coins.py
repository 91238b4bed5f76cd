"""Pictures of one coin: its posterior, its course, and the one narrowing along the other."""

from typing import Any, Unpack

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from streams.core.figures import Figures
from streams.core.posterior import Curve, curve
from streams.core.priors import parse_prior
from streams.core.summary import Summary
from streams.core.words import counted, percent, verdict_in_words
from streams.plots import canvas
from streams.plots.canvas import BLUE, GREEN, GREY, ORANGE, RED, Path
from streams.questions import wording
from streams.questions.inputs import Coin, Statistical, standard_of, summary_of

_WHOLE_FROM = 0.35  # A view this wide becomes the whole of 0 to 1.
_UNSEEN_MASS = 1e-6
_EVERY_FLIP_UNTIL = 25
_LATER_FRAMES = np.outer(10 ** np.arange(15), [3, 4, 5, 6, 8, 10, 12, 15, 20, 25])
_FRAMES_PER_SECOND = 5
_HELD_FRAMES = 10


def posterior(coin: Coin, **settings: Unpack[Statistical]) -> Figure:
    """The prior and the posterior, with the fair band shaded and both intervals below."""
    figure, (axes,) = canvas.canvas()
    _draw_coin(figure, axes, summary_of(coin, settings))
    return figure


def history(summary: Summary, course: Figures) -> Figure:
    """The posterior, above the estimate and the safe interval along the coin's flips."""
    figure, (above, below) = canvas.canvas((4.2, 3.6))
    _draw_coin(figure, above, summary)
    _draw_course(below, summary, course)
    return figure


def animate(summary: Summary, course: Figures, path: Path) -> None:
    """Write a GIF of the posterior narrowing: flip by flip at first, then ever faster."""
    wanted = np.union1d(np.arange(_EVERY_FLIP_UNTIL + 1), _LATER_FRAMES)
    frames = np.unique(np.minimum(course["flips"].searchsorted(wanted), len(course) - 1))
    prior, writer = parse_prior(summary.prior), PillowWriter(fps=_FRAMES_PER_SECOND)
    figure, (axes,) = canvas.canvas((4.2,), is_fixed=True)
    masses = _axes_for_masses(axes, curve(prior))
    with canvas.writing(path), writer.saving(figure, path, dpi=80):  # type: ignore[arg-type]
        for heads, flips in course[["heads", "flips"]][frames].tolist():
            for artist in (*axes.lines, *axes.collections, *axes.patches, *masses.collections):
                if artist.axes is not None:
                    artist.remove()
            draw_band(axes, summary)
            _fit(axes, masses, (0, 1), draw_curve(axes, masses, curve(prior, heads, flips - heads)))
            counts = f"{counted(heads, 'head')} in {counted(flips, 'flip')}"
            canvas.title(figure, f"{canvas.short(summary.coin)}: {counts}")
            canvas.legend(axes, *{masses} - {axes})
            writer.grab_frame()
        for _ in range(_HELD_FRAMES):
            writer.grab_frame()


def _draw_coin(figure: Figure, axes: Axes, summary: Summary) -> None:
    canvas.title(figure, wording.heading(summary), verdict_in_words(summary))
    prior, level = parse_prior(summary.prior), percent(summary.level)
    before, after = curve(prior, size=1000), curve(prior, summary.heads, summary.tails, size=400)
    masses = _axes_for_masses(axes, before)
    draw_band(axes, summary)
    draw_curve(axes, masses, before, "prior", GREY, is_filled=False)
    draw_curve(axes, masses, after)
    intervals = [(f"{level} safe", ORANGE, summary.safe_low, summary.safe_high)]
    if summary.credible_low is not None and summary.credible_high is not None:
        intervals.insert(
            0, (f"{level} credible", BLUE, summary.credible_low, summary.credible_high)
        )
    for row, (label, colour, *ends) in enumerate(intervals):
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(ends, [0.075 - 0.04 * row] * 2, "|-", color=colour, lw=2.5, label=label, **place)
    shown = [end for _, _, *ends in intervals for end in ends]
    shown += standard_of(summary).band if summary.target is not None else ()
    _fit(axes, masses, view_of(min(shown), max(shown)), before, after, floor=0.13)
    canvas.legend(axes, *{masses} - {axes})


def view_of(low: float, high: float) -> tuple[float, float]:
    margin = (high - low) / 4 or 0.05
    return (0, 1) if high - low > _WHOLE_FROM else (max(low - margin, 0), min(high + margin, 1))


def draw_band(axes: Axes, summary: Summary, *, is_upright: bool = True) -> None:
    if summary.target is not None:
        span = axes.axvspan if is_upright else axes.axhspan
        span(*standard_of(summary).band, color=GREEN, alpha=0.15, label="fair band", zorder=0)


def _axes_for_masses(axes: Axes, *curves: Curve) -> Axes:
    """Point masses get a scale of their own if there is a density too."""
    has_density = any(len(drawn.biases) for drawn in curves)
    axes.set(xlabel="bias: the chance of heads", ylabel="density" if has_density else "probability")
    if not (has_density and any(len(drawn.point_biases) for drawn in curves)):
        return axes
    masses = axes.twinx()
    masses.set_ylabel("probability of a point")
    masses.spines["top"].set_visible(False)
    return masses


def draw_curve(
    axes: Axes, masses: Axes, drawn: Curve, label: str = "posterior", colour: str = BLUE,
    *, is_filled: bool = True,
) -> Curve:  # fmt: skip
    if len(drawn.biases):
        style = "-" if is_filled else "--"
        axes.plot(drawn.biases, drawn.density, style, color=colour, label=label)
        axes.fill_between(drawn.biases, drawn.density, color=colour, alpha=0.2 * is_filled, lw=0)
    if len(drawn.point_biases):
        is_seen = drawn.point_masses > _UNSEEN_MASS
        points = drawn.point_biases[is_seen], drawn.point_masses[is_seen]
        if is_filled:
            masses.vlines(points[0], 0, points[1], color=colour, lw=1.5)
        masses.scatter(
            *points, s=14, edgecolors=colour, facecolors=colour if is_filled else "none", zorder=3,
            label=None if len(drawn.biases) else label,
        )  # fmt: skip
    return drawn


def _fit(
    axes: Axes, masses: Axes, view: tuple[float, float], *curves: Curve, floor: float = 0
) -> None:
    """Scale to what is in view. `floor` is the share of the height to leave below zero."""
    margin = (view[1] - view[0]) / 200
    axes.set_xlim(view[0] - margin, view[1] + margin)
    heights = [c.density[(c.biases >= view[0]) & (c.biases <= view[1])] for c in curves]
    tops = {axes: np.concatenate(heights).max(initial=0)}
    if len(weights := np.concatenate([c.point_masses for c in curves])) or masses is not axes:
        tops[masses] = weights.max(initial=0)
    for panel, top in tops.items():
        top = 1.08 * top or 1.0
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top)
        panel.set(yticks=[t for t in ticks if 0 <= t <= top], ylim=(-floor * top, top))


def overlay(axes: Axes, view: tuple[float, float], *labelled: tuple[Curve, str, str]) -> None:
    """Several distributions, each with its label and colour."""
    masses = _axes_for_masses(axes, *(drawn for drawn, _, _ in labelled))
    _fit(axes, masses, view, *[draw_curve(axes, masses, *one) for one in labelled])
    canvas.legend(axes, *{masses} - {axes})


def _draw_course(axes: Axes, summary: Summary, course: Figures) -> None:
    flips, low, high = course["flips"], course["safe_low"], course["safe_high"]
    draw_band(axes, summary, is_upright=False)
    safe = f"{percent(summary.level)} safe interval"
    axes.fill_between(flips, low, high, color=ORANGE, alpha=0.35, lw=0, label=safe)
    axes.plot(flips, course["mean"], color=BLUE, label="mean of all flips")
    if summary.changes:
        rates = np.ma.divide(course["recent_heads"], course["recent_flips"])
        axes.plot(flips, rates, color="black", lw=0.8, label="rate since change")
        changed = flips[1:][np.diff(course["changes"]) > 0]
        upright: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "linestyles": "--"}
        axes.vlines(changed, 0, 1, color=RED, label="change found", **upright)
    settled = course["recent_flips"] >= course["recent_flips"].max() / 20
    shown = [low[settled].min(), high[settled].max(), low[-1], high[-1]]
    shown += standard_of(summary).band if summary.target is not None else ()
    view = view_of(min(shown), max(shown))
    axes.set(xlabel="flips", ylabel="bias", xlim=(0, max(flips[-1], 1)), ylim=view)
    count_ticks(axes)
    canvas.legend(axes)


def count_ticks(axes: Axes) -> None:
    """Whole numbers along the bottom, with few enough that long ones fit."""
    axes.xaxis.set_major_locator(MaxNLocator(6 if axes.get_xlim()[1] < 1e8 else 3, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
