"""Where a pod may go: to the experiment's node, and never beside another experiment."""

from parity_operator.decision.manifests import ON_A_DEVICE, same_node_as
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import OWNER_LABEL, SHARE_LABEL, Object

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def placed(run: Run, pod: Object) -> Object:
    """Finish a pod that takes the node. The queue orders experiments; these rules let the scheduler enforce it."""
    spec = pod["spec"]
    asked = spec.pop("nodeName", None)
    affinity = pinned(spec.get("affinity", {}), run.status.node or run.accelerator.node_name or asked)
    others = [ON_A_DEVICE, {"key": OWNER_LABEL, "operator": "NotIn", "values": [run.metadata["uid"]]}]
    if run.spec.share_node:
        pod["metadata"]["labels"][SHARE_LABEL] = "true"
        others.append({"key": SHARE_LABEL, "operator": "DoesNotExist"})
    apart = affinity.get("podAntiAffinity", {})
    spec |= {
        "affinity": affinity
        | {"podAntiAffinity": apart | {_REQUIRED: [*apart.get(_REQUIRED, ()), same_node_as(others)]}},
        "nodeSelector": spec.get("nodeSelector", {}) | run.accelerator.node_selector,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
    }
    return pod


def pinned(affinity: Object, node: str | None) -> Object:
    """Pin with affinity: nodeName would skip the scheduler, and with it the allocation of devices."""
    if node is None:
        return affinity
    own = affinity.get("nodeAffinity", {})
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    terms = [
        term | {"matchFields": [*term.get("matchFields", ()), pin]}
        for term in own.get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    ]
    return affinity | {"nodeAffinity": own | {_REQUIRED: {"nodeSelectorTerms": terms}}}
