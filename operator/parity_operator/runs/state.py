"""The state of one ParityRun during a decision."""

from dataclasses import dataclass
from typing import Any, Self

from parity_operator.decision.owner import Owner
from parity_operator.resources.kinds import RUN, RUN_LABEL, Object
from parity_operator.resources.status import RunPhase, RunStatus, TargetStatus
from parity_runner.base.clock import timestamp
from parity_runner.spec.schedule import RunSpec


@dataclass(frozen=True, kw_only=True)
class RunState(Owner[RunStatus]):
    kind = RUN
    name_label = RUN_LABEL

    spec: RunSpec
    template: Object
    """The experiment's spec as the user wrote it, without defaults."""

    @property
    def since(self) -> str | None:
        return self.status.phase_since

    @property
    def schedule_status(self) -> Object:
        status: Object = self.observed.parent["status"] if self.observed.parent else {}
        return status

    def enter(self, phase: RunPhase, **fields: Any) -> Self:
        return self.clear_refusal().update(phase=phase, phase_since=timestamp(self.now), **fields)

    def spec_for(self, target: TargetStatus) -> Object:
        """Its experiment's spec. A target of a node gets whichever device is free there."""
        placed: Object = {"nodeName": target.node} if self.spec.fleet else {}
        if self.status.per == "Device" and target.devices:
            placed["deviceIds"] = list(target.devices)
        return self.template | {"accelerator": self.template["accelerator"] | placed}
