"""Pictures of the answers to questions."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streams.core.evidence import safe_interval_under
from streams.core.figures import Summaries
from streams.core.native import Floats, Ints
from streams.core.posterior import curve
from streams.core.priors import parse_prior
from streams.core.words import counted, percent
from streams.plots import canvas, coins
from streams.plots.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED
from streams.questions import fleets, wording
from streams.questions.calibration import Calibration
from streams.questions.comparison import Comparison
from streams.questions.dice import Die
from streams.questions.inputs import Coin, Statistical, posterior_of
from streams.questions.prediction import Prediction, p_at_most

_BARS = 150
_NAMED_COINS = 40
_DRAWN_COINS = 20_000  # Of each kind, evenly spaced. More would only hide one another.
_KINDS = ("keep", BLUE, "o"), ("pull", RED, "X"), ("dependent", PURPLE, "s")


def prediction(answer: Prediction) -> Figure:
    """The predictive distribution of heads."""
    figure, (axes,) = canvas.canvas()
    flips, level, posterior = answer.flips, percent(answer.level), posterior_of(answer.summary)
    canvas.title(figure, wording.heading(answer.summary), f"The next {counted(flips, 'flip')}")
    first = max(min(int(answer.mean - 4 * answer.sd), answer.low) - 1, 0)
    last = min(max(int(answer.mean + 4 * answer.sd), answer.high) + 2, flips)
    step = -((first - last - 1) // _BARS)
    ends = np.minimum(np.arange(first - 1, last + step, step), flips)
    below = [p_at_most(posterior, flips, end) if end >= 0 else 0.0 for end in ends.tolist()]
    heights, edges = np.maximum(np.diff(below), 0) / np.diff(ends), ends + 0.5
    axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.7, label="from the whole posterior")
    inside = answer.low - 0.5, answer.high + 0.5
    axes.axvspan(*inside, color=ORANGE, alpha=0.2, lw=0, zorder=0, label=f"{level} interval")
    axes.axvline(answer.mean, color="black", ls="--", lw=1, label="mean")
    axes.set(xlabel="heads", ylabel="probability of each count")
    coins.count_ticks(axes)
    canvas.legend(axes)
    return figure


def comparison(answer: Comparison) -> Figure:
    """The two posteriors."""
    figure, (axes,) = canvas.canvas()
    winner = "no winner" if answer.winner is None else f"the winner is {answer.winner}"
    canvas.title(figure, f"P(A > B) is {wording.chance(answer.p_a_greater)}; {winner}")
    labelled, ends = [], []
    for letter, coin, colour in ("A", answer.a, BLUE), ("B", answer.b, ORANGE):
        drawn = curve(parse_prior(coin.prior), coin.heads, coin.tails, size=400)
        labelled.append((drawn, f"{letter}: {canvas.short(coin.coin)}", colour))
        ends += [(coin.mean or 0) + side * 3 * (coin.sd or 0) for side in (-1, 1)]
    coins.overlay(axes, coins.view_of(min(ends), max(ends)), *labelled)
    return figure


def fleet(
    members: Iterable[Coin] | Summaries,
    fdr: float = fleets.DEFAULT_FDR,
    **settings: Unpack[Statistical],
) -> Figure:
    """A few coins by name, with their safe intervals; many as a cloud that narrows with flips."""
    columns = fleets.as_columns(members, settings)
    tested, pulled, _ = fleets.choose(columns, fdr)
    kinds = 2 * columns.is_dependent.astype(np.int64)
    kinds[pulled] = 1
    with np.errstate(invalid="ignore"):
        rates = columns.recent_heads / columns.recent_flips
    is_few = len(kinds) <= _NAMED_COINS
    figure, (axes,) = canvas.canvas((2 + 0.25 * len(kinds) if is_few else 5,))
    (_draw_named if is_few else _draw_cloud)(axes, columns, rates, kinds)
    canvas.title(figure, fleets.headline(len(pulled), len(tested), fdr))
    canvas.legend(axes)
    return figure


def _draw_named(axes: Axes, columns: fleets.Coins, rates: Floats, kinds: Ints) -> None:
    order, label = np.argsort(rates, kind="stable"), "fair band"
    for row, number in enumerate(order.tolist()):
        standard, heads = columns.standards[columns.standard[number]], columns.recent_heads[number]
        if standard.target is not None:
            axes.fill_betweenx(
                [row - 0.5, row + 0.5], *standard.band, color=GREEN, alpha=0.15, lw=0, label=label
            )
            label = ""
        ends = safe_interval_under(standard, heads, columns.recent_flips[number] - heads)
        axes.hlines(row, *ends, color=_KINDS[kinds[number]][1], lw=2)
    for kind, (name, colour, marker) in enumerate(_KINDS):
        if len(rows := np.flatnonzero(kinds[order] == kind)):
            axes.plot(rates[order][rows], rows, marker, color=colour, label=name)
    axes.set_yticks(
        range(len(order)), list(map(canvas.short, columns.names(order))), parse_math=False
    )
    axes.set(xlabel="head rate and safe interval", ylim=(-0.5, max(len(order), 1) - 0.5))


def _draw_cloud(axes: Axes, columns: fleets.Coins, rates: Floats, kinds: Ints) -> None:
    used = [columns.standards[number] for number in np.unique(columns.standard)]
    for n, band in enumerate({standard.band for standard in used if standard.target is not None}):
        axes.axhspan(*band, color=GREEN, alpha=0.15, zorder=0, label="" if n else "fair band")
    for kind, (name, colour, marker) in enumerate(_KINDS):
        if len(own := np.flatnonzero((kinds == kind) & (columns.recent_flips > 0))):
            some = own[:: -(-len(own) // _DRAWN_COINS)]
            axes.scatter(
                columns.recent_flips[some], rates[some], 30 if len(own) < 100 else 8, colour,
                marker=marker, lw=0, alpha=0.6, rasterized=True, label=f"{name} ({len(own):,})",
            )  # fmt: skip
    if columns.recent_flips.max() > 10 * max(columns.recent_flips.min(), 1):
        axes.set_xscale("log")
    else:
        coins.count_ticks(axes)
    axes.set(xlabel="flips", ylabel="head rate")


def die(answer: Die) -> Figure:
    """Each face's estimate and safe interval, against its stated chance."""
    figure, (axes,) = canvas.canvas()
    canvas.title(figure, f"{counted(answer.rolls, 'roll')}", answer.verdict_in_words())
    faces, places = answer.faces, np.arange(len(answer.faces))
    ends = [face.safe_low for face in faces], [face.safe_high for face in faces]
    axes.vlines(places, *ends, color=ORANGE, lw=3, label=f"{percent(answer.level)} safe interval")
    axes.plot(places, [face.mean for face in faces], "o", color=BLUE, label="mean")
    stated = [face.stated for face in faces]
    axes.hlines(stated, places - 0.4, places + 0.4, color=GREEN, label="stated chance")
    named = places[:: -(-len(faces) // 20)]
    axes.set_xticks(named, [canvas.short(faces[n].face) for n in named], parse_math=False)
    axes.set(xlabel="face", ylabel="chance")
    canvas.legend(axes)
    return figure


def reliability(answer: Calibration) -> Figure:
    """The reliability diagram, above the number of forecasts in each bin."""
    figure, (axes, below) = canvas.canvas((5, 1.4))
    heading = f"{counted(answer.flips, 'forecast')}, Brier score {answer.brier:.4f}"
    canvas.title(figure, heading, answer.verdict_in_words())
    bins = answer.reliability
    said, spread = np.array([(row.mean_forecast, 2 * row.sd) for row in bins]).T
    axes.plot([0, 1], [0, 1], "--", color=GREY, lw=1, label="calibrated")
    axes.vlines(said, said - spread, said + spread, color=GREEN, alpha=0.4, lw=7, label="±2 sd")
    axes.plot(said, [row.head_rate for row in bins], "o-", color=BLUE, label="observed")
    axes.set(ylabel="head rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    below.bar([row.low + 0.05 for row in bins], [row.flips for row in bins], 0.09, color=GREY)
    below.set(xlabel="forecast chance of heads", ylabel="forecasts", xlim=axes.get_xlim())
    canvas.legend(axes)
    return figure
