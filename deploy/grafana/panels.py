"""The kinds of panel that the dashboards use. A panel's queries are given by their legends."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as choices
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from streams.core.summary import VERDICTS

Panel = Any
"""A builder of any kind of panel. They share their methods, but no base class that has them."""

_SOURCE = choices.DataSourceRef(type_val="prometheus", uid="${datasource}")
_COLOURS = {"undecided": "#8c94a6", "fair": "green", "biased": "red", "dependent": "purple"}
_VERDICT_NAMES = [
    model.ValueMap(
        {
            str(number): model.ValueMappingResult(name, _COLOURS[name], index=number)
            for number, name in enumerate(VERDICTS)
        }
    )
]
_COIN_URL = (
    "/d/flipstream-coin?var-coin=${__value.raw:percentencode}"
    "&${datasource:queryparam}&${job:queryparam}&${__url_time_range}"
)


def of(name: str, *matchers: str) -> str:
    """One of our metrics, from the chosen workers."""
    chosen = 'job=~"$job"', 'instance=~"$instance"'
    return f"flipstream_{name}{{{', '.join((*chosen, *matchers))}}}"


def label_variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def board(
    name: str, description: str, panels: list[Panel], *variables: dashboard.QueryVariable
) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("flipstream").type(model.DashboardLinkType.DASHBOARDS)
    others.build().placement = None  # The library's default hides the links in a menu.
    made = (
        dashboard.Dashboard(f"flipstream: {name}")
        .uid(f"flipstream-{name}")
        .description(description)
        .tags(["flipstream"])
        .link(others.tags(["flipstream"]).include_vars(True).keep_time(True))
        .readonly()
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    everything = model.VariableOption(text="All", value="$__all")
    for label, matcher in (("job", ""), ("instance", '{job=~"$job"}')):
        variable = label_variable(label, f"flipstream_ready{matcher}").current(everything)
        made.with_variable(variable.multi(True).include_all(True).all_value(".+"))
    for variable in variables:
        made.with_variable(variable)
    for identity, panel in enumerate(panels, start=1):
        made.with_panel(panel.id(identity))
    return made


def _panel(
    kind: Any, title: str, about: str, queries: dict[str, str], unit: str = "short"
) -> Panel:
    panel = kind.Panel().title(title).description(about).datasource(_SOURCE).unit(unit)
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        if kind is table:
            query.format(PromQueryFormat.TABLE)
        is_over_time = kind in (timeseries, statetimeline)
        panel.with_target((query.range() if is_over_time else query.instant()).datasource(_SOURCE))
    return panel.span(12).height(8)


def _steps(base: str, *above: model.Threshold) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, base), *above]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _set(**properties: object) -> list[model.DynamicConfigValue]:
    """Overrides of a field, with `custom_x` standing for Grafana's `custom.x`."""
    return [model.DynamicConfigValue(key.replace("_", "."), v) for key, v in properties.items()]


def _fixed(colour: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": colour}


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def number(title: str, about: str, query: str, unit: str = "short") -> Panel:
    panel = _panel(stat, title, about, {"{{job}}": query}, unit).span(4).height(4)
    panel.reduce_options(_latest()).graph_mode(choices.BigValueGraphMode.NONE)
    return panel.thresholds(_steps("text"))


def share(title: str, about: str, query: str) -> Panel:
    return number(title, about, query, "none").decimals(4)


def alarm(title: str, about: str, query: str) -> Panel:
    """A count that ought to be zero. With no data it is grey, and not green."""
    panel = number(title, about, query).color_mode(choices.BigValueColorMode.BACKGROUND)
    return panel.thresholds(_steps("gray", model.Threshold(0, "green"), model.Threshold(1, "red")))


def verdict(title: str, about: str, query: str) -> Panel:
    panel = number(title, about, query, "none").mappings(_VERDICT_NAMES)
    return panel.color_mode(choices.BigValueColorMode.BACKGROUND)


def verdict_timeline(title: str, about: str, query: str) -> Panel:
    panel = _panel(statetimeline, title, about, {"{{job}}": query}, "none").span(24).height(4)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    return panel.mappings(_VERDICT_NAMES).merge_values(True)


def lines(
    title: str, about: str, queries: dict[str, str], unit: str = "short", stacked: bool = False
) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(choices.LegendPlacement.BOTTOM)
    panel = _panel(timeseries, title, about, queries, unit).legend(legend).line_width(2)
    if stacked:
        panel.stacking(common.StackingConfig().mode(choices.StackingMode.NORMAL)).fill_opacity(25)
    return panel if unit == "none" else panel.min(0)


def by_verdict(title: str, about: str, query: str) -> Panel:
    panel = lines(title, about, {"{{verdict}}": query}, stacked=True)
    for name, colour in _COLOURS.items():
        panel.override_by_name(name, _set(color=_fixed(colour)))
    return panel


def interval(title: str, about: str, queries: dict[str, str]) -> Panel:
    """Shades from `Low` to `High`, against dashed lines for the fair band."""
    dashes = {"fill": "dash", "dash": [10, 10]}
    blue = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue")
    return (
        lines(title, about, queries, "none")
        .height(10)
        .color_scheme(blue)
        .override_by_name("High", _set(custom_fillBelowTo="Low", custom_fillOpacity=20))
        .override_by_regexp("/^(Low|High)$/", _set(custom_lineWidth=1))
        .override_by_regexp("/^Fair/", _set(color=_fixed("green"), custom_lineStyle=dashes))
    )


def bars(title: str, about: str, query: str, legend: str) -> Panel:
    """Prometheus sorts the series of a range query by their labels, so this is one."""
    panel = _panel(bargauge, title, about, {}).reduce_options(_latest())
    target = prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).range()
    panel.with_target(target.datasource(_SOURCE)).thresholds(_steps("blue")).min(0)
    return panel.orientation(choices.VizOrientation.VERTICAL).show_unfilled(False)


def coin_table(title: str, about: str, columns: dict[str, str]) -> Panel:
    names = {f"Value #{ref}": name for ref, name in zip(ascii_uppercase, columns, strict=False)}
    tidy = {"excludeByName": {"Time": True}, "renameByName": names}
    coloured = {"type": "color-text"}
    return (
        _panel(table, title, about, columns, "none")
        .span(24)
        .no_value("None")
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=tidy))
        .sort_by([common.TableSortByFieldState().display_name("Verdict").desc(True)])
        .override_by_name("coin", _set(links=[{"title": "Show this coin", "url": _COIN_URL}]))
        .override_by_name("Verdict", _set(mappings=_VERDICT_NAMES, custom_cellOptions=coloured))
        .override_by_regexp("/^(Mean|Safe .*)$/", _set(decimals=4))
        .override_by_name("Quiet for", _set(unit="s", decimals=0))
    )
