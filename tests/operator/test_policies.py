"""Queueing, deadlines, retries and clean-up, on the simulated cluster."""

import pytest

from parity_operator.kube.api import ApiError
from parity_operator.resources.kinds import EXPERIMENT, POD
from tests.operator.actors import label
from tests.operator.world import SETTINGS, World
from tests.support.specs import arm

GPU = {"type": "nvidia"}


@pytest.mark.parametrize("seed", range(8))
def test_experiments_get_a_node_in_the_order_in_which_they_came(seed):
    world = World(seed, nodes=["n1"])
    names = ["c", "a", "d", "b"]
    for name in names:
        world.submit(name)
        world.store.pass_time(1)
    world.settle()

    by_uid = {each["metadata"]["uid"]: each["metadata"]["name"] for each in world.store.all(EXPERIMENT)}
    assert [by_uid[entry[0]] for entry in world.actors.measured] == [name for name in names for _ in range(2)]


def staging(claim):
    stager = {"name": "stage", "image": "x", "volumeMounts": [{"name": "source", "mountPath": "/source"}]}
    volume = {"name": "source", "persistentVolumeClaim": {"claimName": claim}}
    return arm(claim, podTemplate={"spec": {"initContainers": [stager], "volumes": [volume]}})


def busy_world(**fields):
    """The experiment `first` takes n1, and never gets through its block."""
    world = World()
    asked = []
    world.actors.outcome = lambda order: asked.append(order) if order.owner == "first" else "Complete"
    world.submit("first", accelerator=GPU | {"nodeName": "n1"}, **fields)
    world.run_until(lambda: asked)
    world.restart_operator()
    return world


def test_a_queued_experiment_says_what_it_waits_for_and_holds_nothing():
    world = busy_world()
    world.submit("second", accelerator=GPU | {"nodeSelector": {"name": "n1"}}, timeouts={"scheduling": "1m"})
    world.reach("second", message="Queued for a node: default/first is using n1", phase="Pending")
    world.store.pass_time(3600)
    world.submit("elsewhere", accelerator=GPU)

    assert world.reach("elsewhere", step="Done")["node"] == "n2"
    assert world.status("second")["step"] == "Queued"
    assert not [each for each in world.children() if each["metadata"]["name"].startswith("second")]
    world.suspend("first")
    assert world.reach("second", step="Done")["verdict"] == "Pass"


@pytest.mark.parametrize(("first", "second", "runs"), [(True, True, True), (True, False, False), (False, True, False)])
def test_a_node_is_shared_only_if_both_allow_it(first, second, runs):
    world = busy_world(shareNode=first)
    world.submit("second", accelerator=GPU | {"nodeName": "n1"}, shareNode=second, timeouts={"total": "5m"})

    status = world.reach("second", step="Done")

    assert (status["verdict"] == "Pass") is runs
    assert runs or "without getting a node (Queued for a node: default/first is using n1)" in status["message"]


def test_node_affinity_counts_in_the_queue():
    world = busy_world()
    term = {"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["n2"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    world.submit("second", server={"podTemplate": {"spec": {"affinity": affinity}}})

    assert world.reach("second", message="Queued for a node: default/first is using n1")["blocks"] == []


def test_a_dead_runner_is_noticed_though_a_sidecar_keeps_its_job_alive():
    world = busy_world()
    (pod,) = (pod for pod in world.store.all(POD) if label(pod) == "measure")
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
    pod["status"]["containerStatuses"] = [{"name": "runner", "state": killed}]
    world.store.changed(pod)

    assert "OOMKilled" in world.reach("first", retries=1)["blocks"][0]["message"]


def test_a_change_of_the_default_store_leaves_a_running_experiment_alone(monkeypatch):
    world = World()
    world.submit("x")
    world.reach("x", step="Starting")
    monkeypatch.setattr("tests.operator.world.SETTINGS", SETTINGS.model_copy(update={"artifacts": None}))
    world.restart_operator()

    assert world.reach("x", step="Done")["phase"] == "Completed"


def test_a_lost_node_ends_the_experiment_with_a_sealed_bundle():
    world = busy_world()
    world.lose_node("n1")
    world.settle()

    status = world.status("first")
    assert (status["phase"], status["reasons"]) == ("Errored", ["Incomplete"])
    assert "the node n1 was lost" in status["message"]
    assert "manifestSha256" in status["bundle"]


def test_the_total_deadline_ends_a_block_that_hangs():
    world = busy_world(timeouts={"total": "1h"})
    world.store.pass_time(3600)

    assert "took longer than 1h" in world.reach("first", step="Done")["message"]


@pytest.mark.parametrize(
    ("outcome", "attempts", "phase"),
    [("Interrupted", 3, "Errored"), ("Crashed", 2, "Completed"), ("CouldNotRun", 1, "Errored")],
)
def test_only_a_disruption_is_retried_and_only_within_the_budget(outcome, attempts, phase):
    world = World()
    world.actors.outcome = lambda order: outcome
    world.submit("x", retries=2, accelerator=GPU)

    status = world.reach("x", step="Done")

    assert (status["phase"], [block["outcome"] for block in status["blocks"]]) == (phase, [outcome] * attempts)


@pytest.mark.parametrize("code", [403, 500])
def test_a_refused_pod_is_tried_until_the_deadline(code):
    world = World()
    world.store.refuse = lambda manifest: manifest.get("kind") == "Pod" and ApiError(code, "exceeded quota: gpus")
    world.submit("x", timeouts={"scheduling": "2m"})
    world.run_until(lambda: "exceeded quota: gpus" in world.status("x").get("message", ""))

    assert world.status("x")["step"] == "Starting"
    assert (
        "did not start within 2m: the API server refused it: exceeded quota" in world.reach("x", step="Done")["message"]
    )


@pytest.mark.parametrize(
    ("accelerator", "dra", "chosen"),
    [({"type": "cpu"}, True, "PerPod"), (GPU, True, "DRA"), (GPU, False, "Hold"), ({"type": "rngd"}, True, "Hold")],
)
def test_auto_chooses_by_what_the_cluster_offers(accelerator, dra, chosen):
    world = World(dra=dra)
    world.submit("x", accelerator=accelerator)

    assert world.reach("x", step="Opening")["allocation"] == chosen


@pytest.mark.parametrize(
    ("arms", "fields", "words"),
    [
        ([], {"accelerator": GPU | {"deviceIds": ["GPU-1"]}}, "the cluster has no DeviceClass gpu.nvidia.com"),
        (
            [],
            {"server": {"podTemplate": {"containers": []}}},
            "podTemplate.containers: a cluster does not accept this field",
        ),
        ([], {"server": {"podTemplate": {"spec": {"containers": "x"}}}}, "does not merge into a pod"),
        (
            [arm("a"), arm("b", podTemplate={"spec": {"hostIPC": True}})],
            {"accelerator": GPU},
            '"b" differs from the baseline\'s in spec.hostIPC',
        ),
        ([arm("a"), arm("b", podTemplate={"metadata": {"labels": {"x": "y"}}})], {"accelerator": GPU}, "in metadata"),
        ([staging("old"), staging("new")], {"accelerator": GPU}, "in a volume that another container"),
    ],
)
def test_a_spec_that_cannot_be_placed_is_refused_before_anything_is_made(arms, fields, words):
    world = World()
    world.submit("x", *arms, **fields)

    assert words in world.reach("x", phase="Errored")["message"]
    assert world.children() == []


def test_a_finished_experiment_costs_no_writes_until_its_time_to_live_is_over():
    world = World()
    world.submit("x", ttlSecondsAfterFinished=600)
    world.settle()
    world.restart_operator()
    writes = world.store.writes
    for _ in range(100):
        world.move()
    assert world.store.writes == writes

    world.store.pass_time(600)
    world.run_until(lambda: not world.store.all(EXPERIMENT))


def test_later_blocks_use_the_digest_that_the_image_first_had():
    world = World()
    world.submit("x")
    world.run_until(world.actors.servers)
    (first,) = world.actors.servers()
    first["status"]["containerStatuses"][0]["imageID"] = "registry.example/server@sha256:1234"
    world.store.changed(first)
    world.restart_operator()
    world.reconcile(world.store.get(EXPERIMENT, "x"))
    world.run_until(lambda: any("-server-1-" in name for name in world.store.objects[POD.name]))

    (later,) = (pod for pod in world.store.all(POD) if label(pod) == "server")
    assert later["spec"]["containers"][0]["image"] == "registry.example/server@sha256:1234"
