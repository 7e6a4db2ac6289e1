"""The fleet overview: did last night change any output or speed, and does any device disagree with its peers?"""

from grafana_foundation_sdk.builders import stat, table
from grafana_foundation_sdk.builders.dashboard import Dashboard

from generate.dashboards import colors
from generate.dashboards.page import EXPERIMENT, FLEET, TRENDS, any_of, link_from_row, link_from_series, page
from generate.dashboards.panels import Column, listing, number, timeline
from generate.dashboards.promql import NAME, PLACE, SCHEDULES, labelled, or_unknown

_KNOWN = '__name__=~"parity_schedule_suspended|parity_verdict"'
_SCHEDULES = SCHEDULES.read("parity_schedule_suspended", NAME)
_FAILED = SCHEDULES.read("parity_schedule_failed_devices", NAME)
_VERDICTS = (
    f"{colors.RANKS['Fail']} * group by ({NAME}) ({_FAILED} > 0) or {SCHEDULES.verdict('parity_run_verdict', NAME)}"
    f" or {colors.RANKS['Unknown']} * {_SCHEDULES}"
)
_SPEED = or_unknown(SCHEDULES.read("parity_run_latency_ratio", NAME), _SCHEDULES, NAME)
_LEGEND = "{{namespace}}/{{name}}"


def dashboard() -> Dashboard:
    return page(
        FLEET,
        "Fleet",
        "What each schedule's latest finished run found.",
        since="14d",
        variables=[
            any_of("namespace", "Namespace", f"{{{_KNOWN}}}"),
            any_of("name", "Name", f'{{{_KNOWN}, namespace=~"$namespace"}}'),
        ],
        panels=[
            number(
                "Latest verdict",
                "The verdict of each schedule's latest finished run, or Fail while a card of its pool is failed.",
                _VERDICTS,
                colors.STATE,
                legend=_LEGEND,
                width=16,
            ).data_links([link_from_series("Trends", TRENDS, NAME)]),
            number(
                "Latency over the baseline's",
                "Above 1 is slower. Nights are not paired, so this has no interval and does not gate.",
                _SPEED,
                colors.FLAGGED_RATIO,
                legend=_LEGEND,
                width=8,
            ).decimals(3),
            *_findings(),
            _cards(),
            _targets(),
            timeline(
                "Nodes, night by night",
                "The worst state among each node's devices. A run's result is shown until the next run ends. "
                "A gap is a time without a result, such as a night whose sample left the node out.",
                SCHEDULES.state(f"{NAME}, node"),
                colors.STATE,
                legend="{{node}} ({{namespace}}/{{name}})",
            ).data_links([link_from_series("This node's experiment", EXPERIMENT, f"{NAME}, node")]),
            _schedules(),
            listing(
                "Experiments",
                "The worst verdict under each name, before any comparison across the fleet. "
                "This includes experiments that belong to no schedule.",
                NAME,
                [
                    Column("Verdict", SCHEDULES.verdict("parity_verdict", NAME), colors.STATE),
                    Column("Ended", f"1000 * {SCHEDULES.read('parity_finished_timestamp_seconds', NAME)}", colors.WHEN),
                ],
                ("name", link_from_row("This experiment", EXPERIMENT, NAME)),
            ),
        ],
    )


def _findings() -> list[stat.Panel]:
    judged = SCHEDULES.read("parity_run_targets", f"{NAME}, state", 'state=~"Pass|Fail"')
    with_peers = f"sum by ({NAME}) ({judged}) > 1"
    with_baseline = SCHEDULES.read("parity_run_info", NAME, 'baseline!=""')
    compared_with_baseline = f"{with_baseline} and sum by ({NAME}) ({judged}) > 0 unless {_run_reason('NotComparable')}"
    uncovered = SCHEDULES.read("parity_run_targets", NAME, 'state="NotCovered"')
    overdue = SCHEDULES.read("parity_schedule_overdue_timestamp_seconds", NAME)
    unready = f"{SCHEDULES.read('parity_schedule_ready', NAME)} == 0"
    return [
        _count(
            "Output drifted",
            "Schedules whose output differs from their baseline's. If that is intended, run kubectl parity accept RUN.",
            _run_reason("OutputDrifted"),
            compared_with_baseline,
        ),
        _count("Odd devices", "Devices whose output differs from their peers'.", _flagged("OddDevice"), with_peers),
        _count(
            "Split fleets",
            "Schedules whose devices disagree, with no majority to say which are wrong.",
            _run_reason("FleetSplit"),
            with_peers,
        ),
        _count(
            "Slow devices",
            "Devices that are clearly slower than their peers.",
            _flagged("SlowDevice"),
            SCHEDULES.series("parity_target_latency_ratio"),
            "orange",
        ),
        number(
            "Not covered",
            "Nodes or devices that the latest runs should have tested, and did not. Nothing is known about them.",
            f"sum({uncovered})",
            colors.alarm(colors.STATE_COLORS["NotCovered"]),
        ),
        number(
            "Stalled schedules",
            "Schedules that are overdue or cannot run, and are not suspended. Their results here are old.",
            f"count(({overdue} < time() or {unready}) unless {_SCHEDULES} == 1) or 0 * group({_SCHEDULES})",
            colors.alarm("red"),
        ),
    ]


def _count(title: str, about: str, found: str, compared: str, color: str = "red") -> stat.Panel:
    """It is 0 only if some run could have found one."""
    query = or_unknown(f"count({found}) or 0 * group({compared})", _SCHEDULES, "")
    return number(title, about, query, colors.alarm(color, "not compared"))


def _run_reason(reason: str) -> str:
    return SCHEDULES.read("parity_run_reason", NAME, f'reason="{reason}"')


def _flagged(reason: str) -> str:
    return SCHEDULES.read("parity_target_reason", PLACE, f'reason="{reason}"')


def _cards() -> table.Panel:
    card = "namespace, node, device"

    def having(states: str) -> str:
        return f'max by ({card}, state) (parity_device_state{{namespace=~"$namespace", state=~"{states}"}})'

    shown_as = {
        "Fail": "Fail",
        "Missing": "NotCovered",
        "Untested": "Unknown",
        "Inconclusive": "Inconclusive",
        "Pass": "Pass",
    }
    standing = " or ".join(f"{colors.RANKS[shown]} * {having(state)}" for state, shown in shown_as.items())
    tested = f'1000 * max by ({card}) (parity_device_tested_timestamp_seconds{{namespace=~"$namespace"}})'
    return listing(
        "Cards",
        "Every card that a schedule has seen, worst first. A Fail stays until the card passes, or is retired.",
        "node, device, state, namespace",
        [
            Column("Standing", standing, colors.STATE),
            Column("Tested", f"{having('.+')} * on ({card}) group_left () ({tested})", colors.WHEN),
        ],
        ("node", link_from_row("This device's experiment", EXPERIMENT, card)),
    ).height(8)


def _targets() -> table.Panel:
    reasons = SCHEDULES.read("parity_target_reason", f"{PLACE}, reason")
    ratio = SCHEDULES.read("parity_target_latency_ratio", PLACE)
    return listing(
        "What needs attention",
        "Every node or device of the latest runs, worst first, with a row for each reason. Click a node for details.",
        f"node, device, reason, {NAME}",
        [
            Column("State", labelled(SCHEDULES.state(PLACE), reasons, PLACE), colors.STATE),
            Column(
                "Latency over peers'",
                or_unknown(ratio, SCHEDULES.series("parity_target_state"), PLACE),
                colors.FLAGGED_RATIO,
            ),
        ],
        ("node", link_from_row("This device's experiment", EXPERIMENT, PLACE)),
    ).height(10)


def _schedules() -> table.Panel:
    def when(title: str, metric: str) -> Column:
        return Column(title, or_unknown(f"1000 * {SCHEDULES.read(metric, NAME)}", _SCHEDULES, NAME), colors.WHEN)

    runs = SCHEDULES.read("parity_run_info", f"{NAME}, run, baseline, url")
    suspended = colors.Look(words={0: ("no", colors.GREY), 1: ("yes", "orange")})
    return listing(
        "Schedules",
        "Each schedule's latest finished run, the run that it was compared with, and the URL of its roll-up.",
        f"{NAME}, run, baseline, url",
        [
            Column("Verdict", labelled(f"({_VERDICTS})", runs, NAME), colors.STATE),
            when("Ended", "parity_run_finished_timestamp_seconds"),
            when("Next", "parity_schedule_next_timestamp_seconds"),
            Column("Running", SCHEDULES.read("parity_schedule_active_runs", NAME), colors.COUNT),
            Column("Suspended", _SCHEDULES, suspended),
        ],
        ("name", link_from_row("Trends", TRENDS, NAME)),
    ).height(6)
