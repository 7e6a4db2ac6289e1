"""Between two blocks, pods start and stop side by side, but only one runner is there when a block is measured."""

import pytest

from parity_operator.resources.kinds import JOB, is_being_deleted
from tests.operator.world import World

ALLOCATIONS = ("PerPod", "Hold", "DRA")


def with_a_runner_that_will_not_go(allocation, outcome):
    world = World(dra=True)
    world.actors.outcome = lambda order: outcome
    control = world.actors._control_job
    world.actors._control_job = lambda job: None if is_being_deleted(job) and "-measure-" in str(job) else control(job)
    world.submit("x", accelerator={"type": "nvidia", "allocation": allocation})
    world.run_until(lambda: world.actors.measured and "outcome" in world.status("x")["blocks"][0])
    for _ in range(400):
        world.move()
    return world


def runners(world):
    return [job["metadata"]["name"].partition("-measure-")[2] for job in world.store.all(JOB)]


@pytest.mark.parametrize("allocation", ALLOCATIONS)
def test_the_next_server_and_runner_start_but_do_not_measure_until_the_last_runner_is_gone(allocation):
    world = with_a_runner_that_will_not_go(allocation, "Complete")

    (server,) = world.actors.servers()
    assert server["serving"] == "1.0" or "-server-1-" in server["metadata"]["name"]
    assert (runners(world), len(world.actors.measured)) == (["0-0", "1-0"], 1)
    world.store.pass_time(600)
    assert "did not stop within 10m" in world.reach("x", step="Releasing")["error"]


@pytest.mark.parametrize("allocation", ALLOCATIONS)
def test_after_an_interruption_nothing_starts_until_the_runner_is_gone(allocation):
    world = with_a_runner_that_will_not_go(allocation, "Interrupted")

    assert (world.status("x")["step"], runners(world)) == ("Stopping", ["0-0"])
