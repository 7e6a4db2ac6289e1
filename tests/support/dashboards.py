"""Runs the chart's dashboards against a real Prometheus, resolving their variables as Grafana does."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from testbed.images import CHECKOUT
from testbed.prometheus import Prometheus

_FILES = sorted((CHECKOUT / "charts/fleet-parity/dashboards").glob("*.json"))
DASHBOARDS = {model["uid"]: model for model in (json.loads(path.read_text()) for path in _FILES)}

# As with "Last 5 minutes" in the time picker. At a dashboard's own range, a test's whole life is less than one step.
_RANGE_SECONDS, _STEP_SECONDS, _RATE_INTERVAL = 300, 2, "1m"


@dataclass(frozen=True)
class Answer:
    dashboard: str
    panel: str
    """A panel's title, or a variable as $name."""
    query: str
    series: list[tuple[dict[str, str], str]]
    """The labels and the last value of each."""


def unanswered(prometheus: Prometheus, *, measured: bool = False, chosen: Mapping[str, str] | None = None) -> list[str]:
    """The queries that gave no data. One that Prometheus refuses raises.

    Some give NaN for what was not measured or is not running. With `measured`, nothing but NaN is no data either.
    """
    return [
        f"{each.dashboard}: {each.panel}: {each.query}"
        for each in answers(prometheus, chosen)
        if not any(not measured or value != "NaN" for _, value in each.series)
    ]


def answers(prometheus: Prometheus, chosen: Mapping[str, str] | None = None) -> Iterator[Answer]:
    """`chosen` picks values of variables by name. The others are All, or else their first option."""
    now = time.time()
    span = {"start": now - _RANGE_SECONDS, "end": now}
    for uid, dashboard in DASHBOARDS.items():
        values = {"__rate_interval": _RATE_INTERVAL}
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                name, query = variable["name"], _interpolated(variable["query"], values)
                selector, label = re.fullmatch(r"label_values\((.+),\s*(\w+)\)", query).groups()
                options = sorted(prometheus.get(f"label/{label}/values", {"match[]": selector, **span}) or ())
                yield Answer(uid, f"${name}", query, [({label: option}, "1") for option in options])
                values[name] = _value(variable, options, (chosen or {}).get(name))
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                query = _interpolated(target["expr"], values)
                if target["instant"]:
                    result = prometheus.get("query", {"query": query, "time": now})["result"]
                else:
                    result = prometheus.get("query_range", {"query": query, "step": _STEP_SECONDS, **span})["result"]
                yield Answer(uid, panel["title"], query, [(each["metric"], _last(each)) for each in result])


def _value(variable: dict[str, Any], options: list[str], chosen: str | None) -> str:
    if chosen is None and variable.get("includeAll"):
        return variable["allValue"]
    value = next(iter(options), "") if chosen is None else chosen
    if variable.get("multi") or variable.get("includeAll"):
        return re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value)
    return value


def _interpolated(query: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


def _last(series: dict[str, Any]) -> str:
    """Of a range, the last that is a number, if any is."""
    values = [value for _, value in series.get("values") or [series["value"]]]
    return next((value for value in reversed(values) if value != "NaN"), "NaN")
