"""How a runner in a pod tells a server's own death from one that was caused from outside."""

import asyncio

import pytest

from parity_runner.formats.jobs import BlockPlacement, Turn
from parity_runner.pod.api import ApiUnavailable
from parity_runner.pod.server import PodServer
from parity_runner.spec.experiment import Spec
from tests.support.specs import experiment

RUNNING = {"metadata": {}, "status": {"phase": "Running"}}
DELETED = {"metadata": {"deletionTimestamp": "now"}, "status": {"phase": "Running"}}
EVICTED = {"metadata": {}, "status": {"phase": "Failed", "reason": "Evicted"}}
OOM = {
    "metadata": {},
    "status": {"containerStatuses": [{"name": "c", "state": {"terminated": {"reason": "OOMKilled"}}}]},
}
NO_ANSWER = object()


class Api:
    def __init__(self, pod, remarks):
        self._pod, self._remarks = pod, remarks

    async def pod(self, name, retry_timeout):
        if self._pod is NO_ANSWER:
            raise ApiUnavailable("no answer")
        return self._pod

    async def log(self, *_):
        yield "".join(f"2030-01-01T00:00:00Z parity[0.0] {each}\n" for each in ["start", *self._remarks]).encode()


@pytest.mark.parametrize(
    ("pod", "remarks", "outcome"),
    [
        (RUNNING, [], None),
        (RUNNING, ["exit 0"], "Crashed"),
        (RUNNING, ["exit 137"], "Crashed"),
        (OOM, [], "Crashed"),
        (DELETED, ["exit 139"], "Crashed"),
        (NO_ANSWER, ["exit 139"], "Crashed"),
        (RUNNING, ["signalled"], "Interrupted"),
        (DELETED, [], "Interrupted"),
        (None, [], "Interrupted"),
        (EVICTED, ["exit 137"], "Interrupted"),
        (NO_ANSWER, [], "CouldNotRun"),
    ],
)
def test_only_a_proven_disruption_earns_a_retry(pod, remarks, outcome):
    async def exit_cause():
        turn = Turn(index=0, attempt=0, pod="p", container="c")
        server = PodServer(Api(pod, remarks), Spec.model_validate(experiment()["spec"]), "a", turn, BlockPlacement())
        following = asyncio.create_task(server.follow_log())
        await asyncio.sleep(0)
        following.cancel()
        return await server.exit_cause()

    found = asyncio.run(exit_cause())

    assert (found and found.outcome) == outcome
