"""The five kinds of panel that the dashboards use, each from PromQL and a look."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue, FieldColorModeId
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from generate.dashboards.colors import Look
from generate.dashboards.page import DATASOURCE


class Column(NamedTuple):
    title: str
    query: str
    look: Look


def number(title: str, about: str, query: str, look: Look, *, legend: str = "", width: int = 4) -> stat.Panel:
    """One tile, or with a legend one for each series."""
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(DATASOURCE)
        .with_target(_target(query).instant().legend_format(legend or title))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]).values(False))
        .text_mode(options.BigValueTextMode.VALUE_AND_NAME if legend else options.BigValueTextMode.VALUE)
        .color_mode(options.BigValueColorMode.BACKGROUND_SOLID)
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_scheme(FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .thresholds(look.thresholds())
        .mappings(look.mappings())
        .unit(look.unit)
        .no_value("No data")
        .span(width)
        .height(4)
    )


def listing(
    title: str, about: str, labels: str, columns: Sequence[Column], link: tuple[str, DashboardLink] | None = None
) -> table.Panel:
    """A row for each set of labels, highest first by the first column. `link` goes on the label that it names."""
    panel = _table(title, about)
    refs = ascii_uppercase[: len(columns)]
    for ref, column in zip(refs, columns, strict=True):
        panel.with_target(_target(column.query, ref).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(column.title, _properties(column.look))
    if link:
        panel.override_by_name(link[0], [DynamicConfigValue("links", [link[1].build()])])
    # Grafana adds the query's letter only where there are several.
    values = [f"Value #{ref}" for ref in refs] if len(refs) > 1 else ["Value"]
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate([values[0], *labels.split(", "), *values[1:]])},
        "renameByName": {value: column.title for value, column in zip(values, columns, strict=True)},
    }
    return (
        panel.with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])
    )


def heat_map(title: str, about: str, query: str, look: Look, *, rows: str, columns: str) -> table.Panel:
    """A table, because Grafana's own heat map needs time or numbers on its x axis."""
    matrix = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "null"}
    return (
        _table(title, about)
        .with_target(_target(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(DataTransformerConfig("groupingToMatrix", options=matrix))
        .override_by_field_type("number", _properties(look))
    )


def timeline(title: str, about: str, query: str, look: Look, *, legend: str) -> statetimeline.Panel:
    return (
        statetimeline.Panel()
        .title(title)
        .description(about)
        .datasource(DATASOURCE)
        .with_target(_target(query).range().legend_format(legend))
        # Coloured by thresholds, this panel would merge values into ranges and ignore their words.
        .color_scheme(FieldColor().mode(FieldColorModeId.FIXED).fixed_color("transparent"))
        .mappings([mapping for mapping in look.mappings() if isinstance(mapping.options, dict)])
        .merge_values(True)
        .show_value(options.VisibilityMode.AUTO)
        .fill_opacity(90)
        .per_page(25)
        .legend(common.VizLegendOptions().show_legend(False))
        .no_value("No data")
        .span(24)
        .height(12)
    )


def graph(title: str, about: str, query: str, look: Look, *, legend: str) -> timeseries.Panel:
    shown = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(DATASOURCE)
        .with_target(_target(query).range().legend_format(legend))
        .color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .line_interpolation(options.LineInterpolation.STEP_AFTER)
        .legend(shown.placement(options.LegendPlacement.BOTTOM))
        .unit(look.unit)
        .no_value("No data")
        .span(12)
        .height(8)
    )


def _target(query: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ref).expr(query)


def _table(title: str, about: str) -> table.Panel:
    # No text for missing values here: it would also replace an empty label, and from there get into links.
    return table.Panel().title(title).description(about).datasource(DATASOURCE).filterable(True).span(24).height(9)


def _properties(look: Look) -> list[DynamicConfigValue]:
    properties: dict[str, object] = {
        "unit": look.unit,
        "decimals": look.decimals,
        "mappings": look.mappings(),
        "thresholds": look.thresholds().build(),
        "color": FieldColor().mode(FieldColorModeId.THRESHOLDS).build(),
        "custom.cellOptions": {"type": "color-background", "mode": "basic"} if look.steps or look.words else None,
    }
    return [DynamicConfigValue(name, value) for name, value in properties.items() if value is not None]
