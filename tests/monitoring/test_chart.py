"""What the chart gives Grafana and the Prometheus Operator."""

import json

import pytest

from testbed.errors import TestbedError
from tests.monitoring.chart import rendered, rules
from tests.support.dashboards import DASHBOARDS


def alerts(**values):
    return {each["alert"]: each for each in rules(**values)["groups"][0]["rules"]}


@pytest.mark.parametrize(("kind", "key"), [("ServiceMonitor", "serviceMonitor"), ("PrometheusRule", "prometheusRule")])
def test_the_prometheus_operators_objects_are_made_on_request(kind, key):
    assert rendered(kind) == []
    (made,) = rendered(kind, **{key: {"enabled": True, "labels": {"release": "monitoring"}}})
    assert made["metadata"]["labels"]["release"] == "monitoring"


def test_the_service_monitor_finds_the_service_and_keeps_the_results_labels():
    (monitor,), (service,) = rendered("ServiceMonitor", serviceMonitor={"enabled": True}), rendered("Service")
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert endpoint["honorLabels"] is True


def test_the_dashboards_reach_the_sidecar_unchanged():
    maps = rendered("ConfigMap", dashboards={"namespace": "grafana", "annotations": {"grafana_folder": "Parity"}})
    files = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert files == {f"{uid}.json": model for uid, model in DASHBOARDS.items()}
    for metadata in (each["metadata"] for each in maps):
        assert (metadata["namespace"], metadata["annotations"]) == ("grafana", {"grafana_folder": "Parity"})
        assert metadata["labels"]["grafana_dashboard"] == "1"
    assert rendered("ConfigMap", dashboards={"enabled": False}) == []


def test_alerts_take_thresholds_and_labels_and_can_be_left_out():
    made = alerts(alerts={"stuckSeconds": 2_000_000, "labels": {"team": "gpu"}, "disabled": ["ParitySlowDevice"]})
    assert "> 2000000 " in made["ParityExperimentStuck"]["expr"]
    assert made["ParityOddDevice"]["labels"] == {"severity": "critical", "team": "gpu"}
    assert set(alerts()) - set(made) == {"ParitySlowDevice"}


def test_leaving_out_an_alert_that_does_not_exist_is_refused():
    with pytest.raises(TestbedError, match="ParitySlow is not an alert"):
        rules(alerts={"disabled": ["ParitySlow"]})


def test_another_installs_leader_does_not_count():
    monitored = {"serviceMonitor": {"enabled": True}}
    assert '{namespace="parity", job="fleet-parity"}' in alerts(**monitored)["ParityOperatorDown"]["expr"]
    assert '{job="own"}' in alerts(**monitored, alerts={"operatorMatchers": 'job="own"'})["ParityOperatorDown"]["expr"]
