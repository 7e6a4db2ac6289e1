"""Which nodes an experiment could run on, as far as the queue needs to know. The scheduler has the last word."""

from collections.abc import Iterable, Mapping

from parity_operator.fleet import Fleet
from parity_operator.kinds import Object, name_of
from parity_runner.devices import PRESETS
from parity_runner.pod.facts import condition
from parity_runner.spec.merge import patched


def suitable_nodes(spec: Object, own_node: str | None, fleet: Fleet) -> set[str] | None:
    """None if that cannot be told. `spec` is plain, and may be another user's, so it may be malformed."""
    try:
        shared, own = (part.get("podTemplate", {}) for part in (spec.get("server", {}), spec["arms"][0]))
        pod, accelerator = patched(shared, own).get("spec", {}), spec.get("accelerator", {})
        if pin := own_node or accelerator.get("nodeName") or pod.get("nodeName"):
            return {str(pin)}
        if fleet.nodes is None:
            return None
        selector = pod.get("nodeSelector", {}) | accelerator.get("nodeSelector", {})
        tolerations = [*PRESETS[accelerator["type"]].tolerations, *pod.get("tolerations", ())]
        required = (
            pod.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
        )
        return {
            name
            for name in _with_devices(accelerator, fleet.nodes, fleet.slices)
            if selector.items() <= (node := fleet.nodes[name])["metadata"].get("labels", {}).items()
            and condition(node, "Ready").get("status") == "True"
            and all(_is_tolerated(taint, tolerations) for taint in node["taints"])
            and any(_matches(node, term) for term in required.get("nodeSelectorTerms") or [{}])
        }
    except (AttributeError, LookupError, TypeError):
        return set()


def _with_devices(accelerator: Object, nodes: Mapping[str, Object], slices: Iterable[Object]) -> set[str]:
    preset, ids = PRESETS[accelerator["type"]], {each.lower() for each in accelerator.get("deviceIds", ())}
    if preset.resource is None:
        return set(nodes)
    offers = [
        each["spec"]
        for each in slices
        if each["spec"]["driver"] == preset.driver and each["spec"].get("nodeName") in nodes
    ]
    if ids:
        found = (
            (offer["nodeName"], preset.from_slice(offer["nodeName"], entry))
            for offer in offers
            for entry in offer.get("devices", ())
        )
        return {node for node, device in found if device and device.id.lower() in ids}
    vendor = preset.resource.partition("/")[0] + "/"
    by_plugin = {name for name, node in nodes.items() if any(key.startswith(vendor) for key in node["resources"])}
    return by_plugin | {offer["nodeName"] for offer in offers}


def _is_tolerated(taint: Mapping[str, str], tolerations: Iterable[Mapping[str, str]]) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key", "") in ("", taint["key"])
        and each.get("effect", "") in ("", taint["effect"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in tolerations
    )


def _matches(node: Object, term: Object) -> bool:
    facts = node["metadata"].get("labels", {}) | {"metadata.name": name_of(node)}
    for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ())):
        present, named = rule["key"] in facts, facts.get(rule["key"]) in rule.get("values", ())
        if not {"In": named, "NotIn": not named, "DoesNotExist": not present}.get(rule["operator"], present):
            return False
    return True
