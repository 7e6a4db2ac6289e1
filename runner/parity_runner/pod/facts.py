"""What a Pod object says about its containers. The runner and the operator read it alike."""

from typing import Any

Pod = dict[str, Any]


def container_statuses(pod: Pod) -> list[dict[str, Any]]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def container_status(pod: Pod, name: str) -> dict[str, Any]:
    return next((status for status in container_statuses(pod) if status["name"] == name), {})


def condition(resource: dict[str, Any], kind: str) -> dict[str, Any]:
    return next((each for each in resource.get("status", {}).get("conditions") or () if each["type"] == kind), {})


def disruption(pod: Pod) -> str | None:
    """How something outside the pod has ended it, or is ending it."""
    status, target = pod.get("status", {}), condition(pod, "DisruptionTarget")
    if target.get("status") == "True":
        return f"was evicted ({target.get('message') or target.get('reason')})"
    if pod["metadata"].get("deletionTimestamp"):
        return "was deleted"
    if status.get("phase") == "Failed" and status.get("reason"):
        return f"was ended by its node ({status['reason']}: {status.get('message', '').strip()})"
    return None
