"""What all children share."""

from typing import Any

from parity_operator.decision.owner import Owner
from parity_operator.resources.kinds import OWNER_LABEL, ROLE_LABEL, Kind, Object, owner_reference
from parity_runner.formats.jobs import TOOLS

RESTRICTED: Object = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
TOOLS_IN_IMAGE = "/opt/parity/tools"
TOOLS_MOUNT = {"name": "parity-tools", "mountPath": TOOLS}
TINY: Object = {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}}


def labels(owner: Owner[Any], role: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": "fleet-parity",
        owner.name_label: owner.metadata["name"],
        OWNER_LABEL: owner.metadata["uid"],
        ROLE_LABEL: role,
    }


def own_pod_metadata(owner: Owner[Any], role: str) -> Object:
    runner = owner.settings.runner
    return {"labels": runner.pod_labels | labels(owner, role), "annotations": runner.pod_annotations}


def child(owner: Owner[Any], kind: Kind, name: str, role: str, **body: object) -> Object:
    metadata = {
        "name": name,
        "namespace": owner.metadata["namespace"],
        "labels": labels(owner, role),
        "ownerReferences": [owner_reference(owner.kind, owner.metadata)],
    }
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}


def own_container(owner: Owner[Any], name: str, command: list[str], **fields: object) -> Object:
    """A container of Fleet Parity's own image."""
    runner = owner.settings.runner
    return {
        "name": name,
        "image": runner.image,
        "imagePullPolicy": runner.image_pull_policy,
        "command": command,
        "resources": TINY,
        "securityContext": RESTRICTED | ({"runAsUser": runner.run_as_user} if runner.run_as_user else {}),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        **fields,
    }


ON_A_DEVICE = {"key": ROLE_LABEL, "operator": "In", "values": ["server", "holder"]}


def away_from_servers() -> Object:
    """For the Jobs that open and seal, whose work could disturb another experiment's timing."""
    preference = {"weight": 100, "podAffinityTerm": same_node_as([ON_A_DEVICE])}
    return {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}


def same_node_as(expressions: list[Object]) -> Object:
    selector = {"matchExpressions": expressions}
    return {"labelSelector": selector, "namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"}
