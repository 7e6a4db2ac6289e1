"""Cuts an object down to what decisions read, since thousands of finished experiments stay in memory."""

from parity_operator.resources.kinds import (
    CONFIG_MAP,
    EXPERIMENT,
    NODE,
    OWNER_LABEL,
    POD,
    RUN,
    SCHEDULE,
    SCHEDULE_LABEL,
    SLICE,
    Kind,
    Object,
)
from parity_operator.runtime.reports import packed_reports
from parity_runner.formats.jobs import TURN_ANNOTATION
from parity_runner.pod.facts import condition

_METADATA = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp")


def slimmed(kind: Kind, resource: Object) -> Object:
    metadata, spec, status = resource["metadata"], resource.get("spec", {}), resource.get("status") or {}
    slim: Object = {"kind": kind.name, "metadata": {key: metadata[key] for key in _METADATA if key in metadata}}
    slim["status"] = status
    if kind.label_selector:
        slim["owner"] = metadata.get("labels", {}).get(OWNER_LABEL)
        slim["turn"] = metadata.get("annotations", {}).get(TURN_ANNOTATION)
    elif kind in (EXPERIMENT, RUN):
        parent = RUN if kind is EXPERIMENT else SCHEDULE
        owners = (each["uid"] for each in metadata.get("ownerReferences", ()) if each["kind"] == parent.name)
        if owner := next(owners, None):
            slim |= {"owner": owner, "schedule": metadata.get("labels", {}).get(SCHEDULE_LABEL)}
    if kind is CONFIG_MAP:
        slim["reports"] = tuple(packed_reports(resource))
    elif kind is EXPERIMENT:
        done = status.get("step") == "Done"
        slim["spec"] = {"ttlSecondsAfterFinished": spec.get("ttlSecondsAfterFinished")} if done else spec
    elif kind is RUN:
        slim["spec"] = {key: spec[key] for key in spec if key != "template" or "finishedAt" not in status}
    elif kind is POD:
        slim["metadata"]["ownerReferences"] = metadata.get("ownerReferences", ())
        slim["spec"] = {"nodeName": spec.get("nodeName")}
    elif kind is NODE:
        slim["metadata"]["labels"] = metadata.get("labels", {})
        slim["status"] = {"conditions": [{"type": "Ready"} | condition(resource, "Ready")]}
        slim["taints"] = spec.get("taints", ())
        slim["cordoned"] = bool(spec.get("unschedulable"))
        slim["resources"] = [name for name, amount in status.get("allocatable", {}).items() if amount != "0"]
    elif kind in (SLICE, SCHEDULE):
        slim["spec"] = spec
    return slim
