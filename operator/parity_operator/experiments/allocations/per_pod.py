"""PerPod: a pod per block on one node. Nothing is held, so a later block may get another device."""

from parity_operator.experiments.allocations.allocation import Allocation
from parity_operator.experiments.manifests.server import (
    CONTAINER,
    request_devices,
    server_container,
    server_pod,
    template_of,
    wrap,
)
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import Object
from parity_runner.formats.jobs import Turn


class PerPod(Allocation):
    def turn(self, run: Run) -> Turn:
        index, attempt = run.block.index, run.block.attempt
        return Turn(index=index, attempt=attempt, pod=run.name("server", index, attempt), container=CONTAINER)

    def serving(self, run: Run) -> list[Object]:
        turn = self.turn(run)
        return [self._pod(run, run.block.arm, turn.pod, turn.id)]

    def samples(self, run: Run) -> list[Object]:
        return [self._pod(run, arm, run.name("arm", number), "") for number, arm in enumerate(run.spec.arm_names)]

    def _pod(self, run: Run, arm: str, name: str, turn: str) -> Object:
        template = template_of(run, arm)
        wrap(run, arm, server_container(template), PARITY_TURN=turn)
        self._attach_devices(run, template)
        return server_pod(run, template, name)

    def _attach_devices(self, run: Run, template: Object) -> None:
        request_devices(run, server_container(template))
