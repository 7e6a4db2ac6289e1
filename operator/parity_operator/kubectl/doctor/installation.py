"""Finds the operator that serves the namespace, and checks that it is working."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from parity_operator.kubectl.cluster import Cluster, Forbidden
from parity_operator.kubectl.doctor.check import DoctorCheck, check, not_permitted
from parity_operator.resources.kinds import LEASE, Kind, Object, name_of
from parity_operator.resources.settings import SETTINGS_VARIABLE, Settings
from parity_runner.base.wording import listed

_DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
_SELECTOR = "app.kubernetes.io/name=fleet-parity"
_RENEWAL_SECONDS = 3.0


@dataclass(frozen=True)
class Operator:
    deployment: Object
    settings: Settings

    @property
    def namespace(self) -> str:
        return str(self.deployment["metadata"]["namespace"])

    @property
    def title(self) -> str:
        return f"{self.namespace}/{name_of(self.deployment)}"

    @property
    def account(self) -> str:
        return str(self.deployment["spec"]["template"]["spec"].get("serviceAccountName", "default"))


def find_operator(cluster: Cluster, hint: str | None) -> Operator | DoctorCheck:
    deployments, sees_all = _deployments(cluster, hint)
    try:
        operators = [
            Operator(each, Settings.model_validate_json(text)) for each in deployments if (text := _settings(each))
        ]
    except ValidationError:
        return check("operator", "unknown", "this client cannot read its settings", "install the operator's release")
    serving = [each for each in operators if each.settings.namespace in (None, cluster.namespace)]
    scaled_up = [each for each in serving if each.deployment["spec"].get("replicas", 1)]
    if len(scaled_up) > 1:
        message = f"{listed(each.title for each in scaled_up)} each serve the namespace {cluster.namespace}"
        return check("operator", "problem", message, "uninstall all but one")
    if serving:
        return (scaled_up or serving)[0]
    if not sees_all:
        message = f"none that you may see serves the namespace {cluster.namespace}"
        return check("operator", "unknown", message, "give --operator-namespace, or have an administrator run this")
    if operators:
        others = listed(str(each.settings.namespace) for each in operators)
        fix = "use -n, or install the chart with clusterWide=true"
        return check("operator", "problem", f"it serves only {others}, and not {cluster.namespace}", fix)
    return check("operator", "problem", "it is not installed", "install the chart")


def _deployments(cluster: Cluster, hint: str | None) -> tuple[list[Object], bool]:
    with suppress(Forbidden):
        return cluster.items(_DEPLOYMENT, _SELECTOR, namespace=""), True
    found = []
    for namespace in {cluster.namespace, hint or cluster.namespace}:
        with suppress(Forbidden):
            found += cluster.items(_DEPLOYMENT, _SELECTOR, namespace=namespace)
    return found, False


def _settings(deployment: Object) -> str | None:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    variables = (each for container in containers for each in container.get("env", ()))
    return next((each.get("value") for each in variables if each["name"] == SETTINGS_VARIABLE), None)


def check_operator(cluster: Cluster, operator: Operator) -> Iterator[DoctorCheck]:
    deployment = operator.deployment
    wanted, ready = deployment["spec"].get("replicas", 1), deployment.get("status", {}).get("readyReplicas", 0)
    message = f"{operator.title} serves {operator.settings.namespace or 'every namespace'}; {ready} of {wanted} ready"
    if not wanted:
        fix = f"`kubectl scale deployment {name_of(deployment)} --replicas=2 -n {operator.namespace}`"
        yield check("operator", "problem", message, fix)
    elif ready < wanted:
        fix = f"see `kubectl describe pods -l {_SELECTOR} -n {operator.namespace}`"
        yield check("operator", "warning" if ready else "problem", message, fix)
    else:
        yield check("operator", "ok", message)
    try:
        yield _leader(cluster, operator)
    except Forbidden:
        yield not_permitted("operator", "read its Lease")


def _leader(cluster: Cluster, operator: Operator) -> DoctorCheck:
    def read() -> Object:
        lease = cluster.get(LEASE, operator.settings.lease.name, operator.settings.lease.namespace) or {}
        return dict(lease.get("spec") or {})

    first = last = read()
    if not _is_fresh(first):
        # This machine's clock may be wrong, so watch for a renewal instead.
        time.sleep(_RENEWAL_SECONDS)
        last = read()
    if last.get("holderIdentity") and (_is_fresh(last) or last.get("renewTime") != first.get("renewTime")):
        return check("operator", "ok", f"{last['holderIdentity']} leads, and its Lease is fresh")
    renewed = f"at {last['renewTime']}" if "renewTime" in last else "never"
    message = f"no replica leads; the Lease was last renewed {renewed}"
    fix = f"see `kubectl logs deployment/{name_of(operator.deployment)} -n {operator.namespace}`"
    return check("operator", "problem", message, fix)


def _is_fresh(lease: Object) -> bool:
    if not (lease.get("holderIdentity") and lease.get("renewTime")):
        return False
    age = (datetime.now(UTC) - datetime.fromisoformat(lease["renewTime"])).total_seconds()
    return bool(abs(age) <= lease.get("leaseDurationSeconds", 0))
