"""The metrics follow Prometheus's conventions, and what the dashboards and alerts read is what the operator serves."""

import re

from prometheus_client import generate_latest

from parity_operator.metrics.families import FAMILIES
from testbed.processes import call
from tests.monitoring.chart import rules
from tests.support.dashboards import DASHBOARDS


def served(registry) -> set[str]:
    return {sample.name for family in registry.collect() for sample in family.samples}


def test_promtool_finds_no_fault_in_any_metric(promtool, registry):
    assert set(FAMILIES) - served(registry) == set(), "promtool passes over a metric without samples"
    assert call(promtool, "check", "metrics", stdin=generate_latest(registry).decode()) == ""


def test_every_metric_that_is_read_exists(registry):
    read = set(re.findall(r"\bparity_\w+", f"{DASHBOARDS} {rules()}"))
    assert "parity_target_state" in read
    assert read - served(registry) == set()
