"""What every dashboard has: a stable uid, a data source, variables, and links to the others."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, DatasourceVariable, QueryVariable
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

FLEET, EXPERIMENT, TRENDS, HEALTH = (f"fleet-parity-{each}" for each in ("fleet", "experiment", "trends", "operator"))
DATASOURCE = DataSourceRef("prometheus", "${datasource}")

_TAG = "fleet-parity"


def page(
    uid: str,
    title: str,
    about: str,
    *,
    since: str,
    variables: Sequence[QueryVariable],
    panels: Sequence[Builder[model.Panel]],
) -> Dashboard:
    others = DashboardLink("Fleet Parity").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    # The SDK's default would tuck these links away in a menu.
    others.build().placement = None  # type: ignore[assignment]
    dashboard = (
        Dashboard(f"Fleet Parity / {title}")
        .uid(uid)
        .description(about)
        .tags([_TAG])
        .time(f"now-{since}", "now")
        .timezone("browser")
        .refresh("5m")
        .link(others.include_vars(True).keep_time(True))
        .variables([DatasourceVariable("datasource").label("Data source").type("prometheus"), *variables])
    )
    for number, panel in enumerate(panels, 1):
        panel.build().id_val = number
        dashboard.with_panel(panel)
    return dashboard


def one_of(label: str, title: str, series: str) -> QueryVariable:
    """A variable with one value of a label. Match it with =, since Grafana does not escape it."""
    return (
        QueryVariable(label)
        .label(title)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(label: str, title: str, series: str) -> QueryVariable:
    """A variable with any values of a label. Match it with =~. All also takes in series that lack the label."""
    everything = model.VariableOption(selected=True, text=["All"], value=["$__all"])
    return one_of(label, title, series).multi(True).include_all(True).all_value(".*").current(everything)


def link_from_row(title: str, uid: str, labels: str) -> DashboardLink:
    return _link(title, uid, "__data.fields", labels)


def link_from_series(title: str, uid: str, labels: str) -> DashboardLink:
    return _link(title, uid, "__field.labels", labels)


def _link(title: str, uid: str, source: str, labels: str) -> DashboardLink:
    values = [f"var-{label}=${{{source}.{label}:percentencode}}" for label in labels.split(", ")]
    query = "&".join(["${__url_time_range}", "${datasource:queryparam}", *values])
    return DashboardLink(title).url(f"/d/{uid}?{query}")
