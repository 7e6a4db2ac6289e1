"""Unites the arms' pod templates into one pod, for servers that take turns in it."""

from collections.abc import Callable, Mapping
from copy import deepcopy

from parity_operator.experiments.manifests.server import CONTAINER, server_container
from parity_operator.resources.kinds import Object
from parity_runner.base.errors import BadInput

_ADDITIVE = ("tolerations", "imagePullSecrets", "hostAliases")
_NAMED = ("initContainers", "containers", "volumes")


def united(templates: Mapping[str, Object]) -> tuple[Object, Callable[[str], Object]]:
    """The pod without its servers, and a function that gives a fresh copy of an arm's server container."""
    first, *_ = templates.values()
    spec: Object = deepcopy(first["spec"]) | {field: [] for field in _NAMED}
    servers = {}
    for number, (arm, template) in enumerate(templates.items()):
        own = deepcopy(template["spec"])
        servers[arm] = server_container({"spec": own})
        _require_same(arm, "metadata", first.get("metadata", {}), template.get("metadata", {}))
        others = (each for each in (*own.get("initContainers", ()), *own["containers"]) if each is not servers[arm])
        # A container that runs once, such as one that stages a model, would do so for the baseline alone.
        staged = {mount["name"] for each in others for mount in each.get("volumeMounts", ())}
        ours, theirs = ([v for v in pod.get("volumes", ()) if v["name"] in staged] for pod in (first["spec"], own))
        _require_same(arm, "a volume that another container than the server mounts", ours, theirs)
        _add_volumes(spec["volumes"], own.get("volumes", ()), servers[arm], number)
        for field in _ADDITIVE:
            spec[field] = [*(known := spec.get(field, [])), *(item for item in own.get(field, ()) if item not in known)]
        for field in ("initContainers", "containers"):
            beside = [container for container in own.get(field, ()) if container["name"] != CONTAINER]
            if number == 0:
                spec[field] = beside
            _require_same(arm, f"spec.{field}", spec[field], beside)
        for field in sorted((own.keys() | spec.keys()) - {*_ADDITIVE, *_NAMED}):
            _require_same(arm, f"spec.{field}", spec.get(field), own.get(field))
    return {"metadata": deepcopy(first.get("metadata", {})), "spec": spec}, lambda arm: deepcopy(servers[arm])


def _add_volumes(known: list[Object], volumes: list[Object], server: Object, number: int) -> None:
    """Arms may mount different things under one volume name, such as two models."""
    for volume in volumes:
        if volume in known:
            continue
        if any(other["name"] == volume["name"] for other in known):
            name = f"arm{number}-{volume['name']}"[:63]
            for mount in (*server.get("volumeMounts", ()), *server.get("volumeDevices", ())):
                mount["name"] = name if mount["name"] == volume["name"] else mount["name"]
            volume["name"] = name
        known.append(volume)


def _require_same(arm: str, field: str, first: object, own: object) -> None:
    if first != own:
        raise BadInput(
            f'spec.arms: the podTemplate of "{arm}" differs from the baseline\'s in {field}, but under '
            "allocation Hold all arms share one pod; move that into spec.server, or use DRA or PerPod"
        )
