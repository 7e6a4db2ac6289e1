"""Whatever the order of events, however stale the cache, and wherever the operator dies, the rules hold."""

from collections import Counter

import pytest

from parity_operator.kube.api import ApiError
from parity_operator.resources.kinds import EXPERIMENT, JOB, OWNER_LABEL, POD, SHARE_LABEL
from parity_runner.plan import blocks_of
from parity_runner.spec.experiment import Spec
from tests.operator.actors import label
from tests.operator.world import World
from tests.support.specs import arm

NAMES = ("x", "y", "z")


class Killed(Exception):
    pass


def check_invariants(world):
    servers = world.actors.servers()
    assert max(Counter(label(pod, OWNER_LABEL) for pod in servers).values(), default=0) <= 1, "two servers at once"
    for pod in servers:
        beside = [other for other in servers if other["spec"]["nodeName"] == pod["spec"]["nodeName"]]
        assert len(beside) == 1 or label(pod, SHARE_LABEL), "a stranger on the node"
    for resource in world.store.all(EXPERIMENT):
        if status := resource.get("status"):
            finished, passed = (condition["status"] for condition in status["conditions"])
            assert (finished == "True") == (status["phase"] in ("Completed", "Errored")) == ("verdict" in status)
            assert (passed == "True") == (status.get("verdict") == "Pass")
            assert all("outcome" in block for block in status["blocks"][:-1])


def unreliable(world):
    """An API whose calls may fail before or after they take effect, in an operator that may die at either."""

    async def call(*arguments, **options):
        luck = world.chance.random()
        if luck < 0.02:
            raise Killed if luck < 0.01 else ApiError(None, "no answer")
        reply = await world.store(*arguments, **options)
        if luck > 0.97:
            raise Killed if luck > 0.99 else ApiError(None, "the answer was lost")
        return reply

    return call


def disturb(world):
    store, chance = world.store, world.chance
    pods, jobs = store.all(POD), store.all(JOB)
    match chance.choice(["delete", "delete", "evict", "job", "suspend", "resume", "resume", "restart", "node"]):
        case "delete" if pods:
            store.delete(chance.choice(pods))
        case "evict" if pods and (pod := chance.choice(pods))["spec"].get("nodeName"):
            pod["status"] = {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}
            store.changed(pod)
        case "job" if jobs:
            store.delete(chance.choice(jobs))
        case "suspend" | "resume" as change:
            world.suspend(chance.choice(NAMES), change == "suspend")
        case "restart":
            world.restart_operator()
        case "node" if chance.random() < 0.2:
            world.lose_node("n2")


def populated(seed):
    world = World(seed, dra=True)
    for name in NAMES:
        accelerator = {"type": "nvidia", "allocation": world.chance.choice(["DRA", "Hold", "PerPod"])}
        if world.chance.random() < 0.3:
            accelerator["nodeName"] = "n1"
        arms = [arm("a"), arm("b")][: world.chance.randint(1, 2)]
        world.submit(name, *arms, accelerator=accelerator, shareNode=world.chance.random() < 0.3)
    world.after_each_move = lambda: check_invariants(world)
    return world


def assert_in_plan_order(world, name):
    resource = world.store.get(EXPERIMENT, name)
    status, planned = resource["status"], blocks_of(Spec.model_validate(resource["spec"]))
    own = [entry for entry in world.actors.measured if entry[0] == resource["metadata"]["uid"]]
    assert [entry[1:3] for entry in own] == sorted(entry[1:3] for entry in own)
    assert len({entry[4] for entry in own}) <= 1, "it went on on another node"
    if status["phase"] == "Completed":
        last = [entry for entry in own if entry[1] == status["series"]]
        assert sorted({entry[2] for entry in last}) == [block.index for block in planned]
        finished = [b for b in status["blocks"] if b["series"] == status["series"] and b["outcome"] == "Complete"]
        assert [(block["index"], block["arm"]) for block in finished] == [(each.index, each.arm) for each in planned]
        assert status["allocation"] == "PerPod" or len({entry[3] for entry in last}) == 1, "devices were mixed"


@pytest.mark.parametrize("seed", range(60))
def test_servers_take_turns_in_plan_order_and_every_experiment_ends(seed):
    world = populated(seed)
    world.api = unreliable(world)
    for _ in range(900):
        try:
            world.move()
        except Killed:
            world.restart_operator()
        if world.chance.random() < 0.02:
            disturb(world)
    world.api = world.store
    for name in NAMES:
        world.suspend(name, False)

    world.settle()

    for name in NAMES:
        assert_in_plan_order(world, name)


@pytest.mark.parametrize("seed", range(15))
def test_an_operator_that_keeps_dying_repeats_no_block(seed):
    world = populated(seed)
    world.api = unreliable(world)
    for _ in range(1500):
        try:
            world.move()
        except Killed:
            world.restart_operator()
    world.api = world.store

    world.settle()

    for name in NAMES:
        status = world.status(name)
        assert (status["phase"], status["retries"]) == ("Completed", 0)
        assert {(block["attempt"], block["outcome"]) for block in status["blocks"]} == {(0, "Complete")}
        assert_in_plan_order(world, name)
