"""What all children share."""

from parity_operator.kinds import EXPERIMENT, NAME_LABEL, OWNER_LABEL, ROLE_LABEL, Kind, Object
from parity_operator.run import Run
from parity_runner.pod.protocol import TOOLS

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


def labels(run: Run, role: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": "fleet-parity",
        NAME_LABEL: run.metadata["name"],
        OWNER_LABEL: run.metadata["uid"],
        ROLE_LABEL: role,
    }


def own_pod_metadata(run: Run, role: str) -> Object:
    runner = run.settings.runner
    return {"labels": runner.pod_labels | labels(run, role), "annotations": runner.pod_annotations}


def child(run: Run, kind: Kind, name: str, role: str, **body: object) -> Object:
    owner = {
        "apiVersion": EXPERIMENT.api_version,
        "kind": EXPERIMENT.name,
        "name": run.metadata["name"],
        "uid": run.metadata["uid"],
        "controller": True,
    }
    metadata = {
        "name": name,
        "namespace": run.metadata["namespace"],
        "labels": labels(run, role),
        "ownerReferences": [owner],
    }
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}


def own_container(run: Run, name: str, command: list[str], **fields: object) -> Object:
    """A container of Fleet Parity's own image."""
    runner = run.settings.runner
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
