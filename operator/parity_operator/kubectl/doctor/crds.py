"""Whether the CRDs are there, and know every field that this release does."""

from collections.abc import Iterator
from contextlib import suppress

from parity_operator.kubectl.cluster import INSTALL_CRDS, Cluster, Forbidden, NotServed
from parity_operator.kubectl.doctor.check import DoctorCheck, check, not_permitted
from parity_operator.resources.crd import definitions
from parity_operator.resources.kinds import EXPERIMENT, Kind, Object, name_of
from parity_runner.base.wording import listed
from parity_runner.pod.facts import condition
from parity_runner.spec.experiment import VERSION

_CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", namespaced=False)


def check_crds(cluster: Cluster) -> Iterator[DoctorCheck]:
    own = definitions()
    try:
        found = {plural: cluster.get(_CRD, name_of(each)) for plural, each in own.items()}
    except Forbidden:
        yield _by_discovery(cluster, list(own))
        return
    if absent := [plural for plural, each in found.items() if each is None]:
        yield _absent(absent)
    faults = [fault for plural, each in found.items() if each and (fault := _fault(plural, each, own[plural]))]
    yield from faults
    if not (absent or faults):
        yield check("CRDs", "ok", f"{listed(own)} are established, and as new as this client's")


def _absent(plurals: list[str]) -> DoctorCheck:
    return check("CRDs", "problem", f"the cluster lacks {listed(plurals)}", f"install the chart, or `{INSTALL_CRDS}`")


def _by_discovery(cluster: Cluster, plurals: list[str]) -> DoctorCheck:
    served = set()
    try:
        with suppress(NotServed):
            served = {each["name"] for each in cluster.call("GET", f"/apis/{EXPERIMENT.api_version}")["resources"]}
    except Forbidden:
        return not_permitted("CRDs", "read CRDs")
    if absent := [plural for plural in plurals if plural not in served]:
        return _absent(absent)
    return not_permitted("CRDs", "read CRDs; all are served, but they may be older than this client's")


def _fault(plural: str, found: Object, own: Object) -> DoctorCheck | None:
    if condition(found, "Established").get("status") != "True":
        return check("CRDs", "problem", f"{plural} is not established", f"see `kubectl describe crd {name_of(own)}`")
    if lacking := list(_missing_fields(_schema(found), _schema(own), "")):
        message = f"{plural} is older than this client's: it lacks {listed(lacking, limit=3)}"
        return check("CRDs", "problem", message, f"`{INSTALL_CRDS}`, and then upgrade the chart")
    return None


def _schema(definition: Object) -> Object:
    served = (each for each in definition["spec"]["versions"] if each["name"] == VERSION and each["served"])
    return next((each["schema"]["openAPIV3Schema"] for each in served), {})


def _missing_fields(found: Object, own: Object, path: str) -> Iterator[str]:
    if "enum" in found:
        yield from (f"{path}={value}" for value in own.get("enum", ()) if value not in found["enum"])
    for name, field in own.get("properties", {}).items():
        place = f"{path}.{name}".lstrip(".")
        if name in found.get("properties", {}):
            yield from _missing_fields(found["properties"][name], field, place)
        else:
            yield place
    if "items" in own:
        yield from _missing_fields(found.get("items", {}), own["items"], f"{path}[]")
