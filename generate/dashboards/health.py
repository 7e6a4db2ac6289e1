"""The operator itself: whether one replica leads and keeps up, and what it is working on."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from generate.dashboards import colors
from generate.dashboards.page import HEALTH, any_of, page
from generate.dashboards.panels import Column, graph, listing, number
from generate.dashboards.promql import NAME, Scope, or_unknown

_JOB = Scope('job=~"$job"')
_LEADER = _JOB.series("parity_operator_leader")
# On the operator's own metrics, `namespace` is a target label: that of the install, or none.
_INSTALL, _INSTALL_LEGEND = "namespace, job", "{{namespace}} {{job}}"


def dashboard() -> Dashboard:
    listed = f"{_JOB.series('parity_operator_last_list_timestamp_seconds')} > 0"
    buckets = f"rate({_JOB.series('parity_operator_reconcile_seconds_bucket')}[$__rate_interval])"
    steps = _JOB.read("parity_step_timestamp_seconds", f"{NAME}, experiment, step")
    obstructed = _JOB.read("parity_obstructed", f"{NAME}, experiment")
    idle = "nothing is running"
    return page(
        HEALTH,
        "Operator",
        "The health of the operator.",
        since="6h",
        variables=[any_of("job", "Job", "parity_operator_leader")],
        panels=[
            number(
                "Leaders",
                "Exactly one replica should lead. Without one, nothing starts and no results are served.",
                f"sum by ({_INSTALL}) ({_LEADER})",
                colors.Look(steps=((0, "red"), (1, "green"), (2, "red"))),
                legend=_INSTALL_LEGEND,
                width=8,
            ),
            number(
                "Since the last list",
                "The leader lists its pods and Jobs every 30 s. If this grows, it cannot read the API server.",
                f"time() - max by ({_INSTALL}) ({listed})",
                colors.Look("s", ((0, "green"), (120, "orange"), (300, "red"))),
                legend=_INSTALL_LEGEND,
                width=8,
            ),
            number(
                "Replicas",
                "Replicas that answer scrapes, by version.",
                f"count by (version) ({_JOB.series('parity_operator_build_info')})",
                colors.COUNT,
                legend="{{version}}",
                width=8,
            ),
            listing(
                "Unfinished experiments",
                "How long each has been in its current step, and whether something keeps its pod from starting.",
                f"experiment, step, {NAME}",
                [
                    Column(
                        "For", or_unknown(f"time() - {steps}", _LEADER + " == 1", ""), colors.Look("s", missing=idle)
                    ),
                    Column(
                        "Obstructed",
                        or_unknown(obstructed, _LEADER + " == 1", ""),
                        colors.Look(words={0: ("no", colors.GREY), 1: ("yes", "orange")}, missing=idle),
                    ),
                ],
            ),
            graph(
                "Experiments by phase",
                "All that exist, including those of earlier runs that are kept.",
                f"sum by (phase) ({_JOB.read('parity_experiments', f'{_INSTALL}, phase')})",
                colors.COUNT,
                legend="{{phase}}",
            ).decimals(0),
            graph(
                "Reconciles",
                "A reconcile that fails is retried. If errors persist, read the leader's log.",
                f"sum by (result) (rate({_JOB.series('parity_operator_reconciles_total')}[$__rate_interval]))",
                colors.Look("ops"),
                legend="{{result}}",
            ),
            graph(
                "Reconcile duration",
                "The 99th percentile, from coarse buckets. It has gaps while the operator is idle.",
                f"histogram_quantile(0.99, sum by (le) ({buckets}))",
                colors.SECONDS,
                legend="p99",
            ),
            graph(
                "Queue",
                "Objects that wait for a reconcile, on the leader.",
                f"max by ({_INSTALL}) ({_JOB.series('parity_operator_queue_depth')} and {_LEADER} == 1)",
                colors.COUNT,
                legend=_INSTALL_LEGEND,
            ).min(0),
        ],
    )
