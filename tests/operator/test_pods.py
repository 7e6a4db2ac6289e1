"""The pods that a spec turns into."""

from datetime import UTC, datetime

import pytest

from parity_operator.decision.observed import Observed
from parity_operator.experiments.admission import admit
from parity_operator.experiments.allocations import allocation_of
from parity_operator.resources.status import ExperimentStatus
from parity_runner.spec.merge import patched
from tests.operator.world import SETTINGS
from tests.support.specs import arm, experiment


def samples(*arms, accelerator, template=None):
    resource = experiment(*arms, accelerator=accelerator)
    resource["metadata"] |= {"namespace": "default", "uid": "0123456789"}
    resource["spec"]["server"] |= {"image": "engine:1", "podTemplate": template or {}}
    run = admit(resource, ExperimentStatus(), Observed(), SETTINGS, datetime.now(UTC))
    return [each["spec"] for each in allocation_of(run).dry_run_samples(run)]


def with_model(claim):
    server = {"name": "server", "volumeMounts": [{"name": "model", "mountPath": "/model"}]}
    return {
        "spec": {"containers": [server], "volumes": [{"name": "model", "persistentVolumeClaim": {"claimName": claim}}]}
    }


@pytest.mark.parametrize(
    ("kind", "resource"), [("rngd", "furiosa.ai/rngd"), ("nvidia", "nvidia.com/gpu"), ("amd", "amd.com/gpu")]
)
def test_an_accelerator_becomes_its_vendors_resource(kind, resource):
    (pod,) = samples(accelerator={"type": kind, "count": 2, "allocation": "PerPod"})

    assert pod["containers"][0]["resources"] == {"limits": {resource: "2"}}
    assert pod["securityContext"]["seccompProfile"] == {"type": "Unconfined" if kind == "rngd" else "RuntimeDefault"}


def test_a_template_may_ask_for_a_mig_slice_instead():
    limits = {"nvidia.com/mig-1g.10gb": "1"}
    template = {"spec": {"containers": [{"name": "server", "resources": {"limits": limits}}]}}
    (pod,) = samples(accelerator={"type": "nvidia", "allocation": "PerPod"}, template=template)

    assert pod["containers"][0]["resources"]["limits"] == limits


def test_a_template_cannot_undo_what_the_method_needs():
    server = {"name": "server", "livenessProbe": {"exec": {"command": ["false"]}}}
    spec = {"restartPolicy": "Always", "automountServiceAccountToken": True, "nodeName": "n1", "containers": [server]}
    (pod,) = samples(accelerator={"type": "cpu"}, template={"spec": spec})

    assert (pod["restartPolicy"], pod["automountServiceAccountToken"]) == ("Never", False)
    assert "nodeName" not in pod
    assert "'values': ['n1']" in str(pod["affinity"]["nodeAffinity"])
    assert "livenessProbe" not in pod["containers"][0]


def test_under_hold_each_arm_keeps_its_own_image_and_model_and_images_are_tried_first():
    arms = [arm("a", podTemplate=with_model("old")), arm("b", image="engine:2", podTemplate=with_model("new"))]
    sidecar = {"spec": {"containers": [{"name": "exporter", "image": "exporter"}]}}
    (pod,) = samples(*arms, accelerator={"type": "rngd"}, template=sidecar)
    containers = {each["name"]: each for each in pod["initContainers"]}
    claims = {each["name"]: each.get("persistentVolumeClaim", {}).get("claimName") for each in pod["volumes"]}

    assert list(containers) == ["parity-tools", "try-image-0", "try-image-1", "exporter", "block-0", "block-1"]
    assert [each["image"] for each in containers.values()][1:] == [
        "engine:1",
        "engine:2",
        "exporter",
        "engine:1",
        "engine:2",
    ]
    assert [claims[containers[name]["volumeMounts"][0]["name"]] for name in ("block-0", "block-1")] == ["old", "new"]
    assert [name for name, each in containers.items() if "furiosa.ai/rngd" in str(each)] == ["block-0", "block-1"]
    assert containers["exporter"]["restartPolicy"] == "Always"


@pytest.mark.parametrize(
    ("base", "patch", "merged"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"args": [1, 2]}, {"args": [3]}, {"args": [3]}),
        (
            {"env": [{"name": "A", "value": "1"}]},
            {"env": [{"name": "B"}]},
            {"env": [{"name": "A", "value": "1"}, {"name": "B"}]},
        ),
        (
            {"env": [{"name": "A"}, {"name": "B"}]},
            {"env": [{"name": "A", "$patch": "delete"}]},
            {"env": [{"name": "B"}]},
        ),
        ({"a": {"b": 1}}, {"a": {"$patch": "replace", "c": 2}}, {"a": {"c": 2}}),
    ],
)
def test_templates_merge_as_in_kubernetes(base, patch, merged):
    assert patched(base, patch) == merged
