"""A server's pod: the defaults, then the user's podTemplate, then what the method cannot do without."""

from copy import deepcopy

from parity_operator.kinds import ARM_LABEL, POD, Object
from parity_operator.manifests.common import child, own_container, pinned
from parity_operator.run import Run
from parity_runner.devices import PRESETS
from parity_runner.pod.protocol import ANY_ADDRESS, TOOLS, WRAPPER
from parity_runner.spec.merge import patched

CONTAINER = "server"
_DEFAULT_PORT = 8000
_TOOLS_IN_IMAGE = "/opt/parity/tools"
_TOOLS_MOUNT = {"name": "parity-tools", "mountPath": TOOLS}


def template_of(run: Run, arm: str) -> Object:
    """The pod as the user asked for it."""
    server = run.spec.server_for(arm)
    address = [{"name": "HOST", "value": ANY_ADDRESS}, {"name": "PORT", "value": str(server.port or _DEFAULT_PORT)}]
    container = {
        "name": CONTAINER,
        "image": server.image,
        "command": list(server.command),
        "args": list(server.args),
        "env": address + [variable.plain(exclude_none=True) for variable in server.env],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": run.settings.runner.image_pull_secrets,
        # A Service named vllm would otherwise set VLLM_PORT, which vLLM reads.
        "enableServiceLinks": False,
    }
    return deepcopy(patched({"metadata": {}, "spec": spec}, server.pod_template))


def server_container(pod: Object) -> Object:
    containers: list[Object] = pod["spec"]["containers"]
    return next(container for container in containers if container["name"] == CONTAINER)


def server_pod(run: Run, arm: str, name: str, turn: str) -> Object:
    template = template_of(run, arm)
    _wrap(run, arm, server_container(template), turn)
    spec = template["spec"]
    install = own_container(
        run, "parity-tools", ["cp", "-dR", f"{_TOOLS_IN_IMAGE}/.", TOOLS], volumeMounts=[_TOOLS_MOUNT]
    )
    spec["initContainers"] = [install, *spec.get("initContainers", ())]
    spec["volumes"] = [*spec.get("volumes", ()), {"name": _TOOLS_MOUNT["name"], "emptyDir": {}}]
    spec["affinity"] = pinned(spec.get("affinity", {}), run.status.node or spec.get("nodeName"))
    spec.pop("nodeName", None)
    spec |= {"restartPolicy": "Never", "automountServiceAccountToken": False}

    pod = child(run, POD, name, "server", spec=spec)
    theirs = template.get("metadata", {})
    pod["metadata"]["labels"] = theirs.get("labels", {}) | pod["metadata"]["labels"] | {ARM_LABEL: arm}
    pod["metadata"]["annotations"] = {"kubectl.kubernetes.io/default-container": CONTAINER} | theirs.get(
        "annotations", {}
    )
    return pod


def request_devices(run: Run, container: Object) -> None:
    """Ask the device plugin, unless the podTemplate names one of the vendor's resources, such as a MIG slice."""
    if resource := PRESETS[run.accelerator.type].resource:
        limits = container.setdefault("resources", {}).setdefault("limits", {})
        if not any(name.startswith(resource.partition("/")[0] + "/") for name in limits):
            limits[resource] = str(run.accelerator.count)


def _wrap(run: Run, arm: str, container: Object, turn: str) -> None:
    container["image"] = next(
        (p.digest for p in run.status.images if p.image == container["image"]), container["image"]
    )
    container["command"] = [*WRAPPER, *container["command"]]
    container["env"] += [
        {"name": "PARITY_TURN", "value": turn},
        {"name": "PARITY_ACCELERATOR", "value": run.accelerator.type},
        {"name": "PARITY_HASH_PATHS", "value": "\n".join(run.spec.server_for(arm).hash_paths)},
    ]
    container["volumeMounts"] = [*container.get("volumeMounts", ()), _TOOLS_MOUNT | {"readOnly": True}]
    container["terminationMessagePolicy"] = "File"
    # The runner judges health. A kubelet that killed a hung server would make the hang look like an eviction.
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
        container.pop(probe, None)
