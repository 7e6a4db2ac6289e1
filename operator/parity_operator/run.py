"""One experiment as a decision sees it, with the ways in which its status can move on."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from parity_operator.kinds import Object
from parity_operator.observed import Observed
from parity_operator.settings import Settings
from parity_operator.status import BlockStatus, Status, Step
from parity_runner.clock import timestamp
from parity_runner.devices import PRESETS
from parity_runner.devices.preset import Preset
from parity_runner.plan import Block, blocks_of
from parity_runner.records import FINISHED
from parity_runner.spec.experiment import Accelerator, Artifacts, Spec
from parity_runner.spec.fields import seconds


@dataclass(frozen=True)
class Notice:
    """Becomes an Event once the status that it belongs to is stored."""

    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True)
class Run:
    metadata: Object
    spec: Spec
    accelerator: Accelerator
    artifacts: Artifacts
    settings: Settings
    status: Status
    observed: Observed
    now: datetime
    notices: tuple[Notice, ...] = ()

    def name(self, *parts: object) -> str:
        """A child's name. The uid keeps it apart from those of an earlier experiment of the same name."""
        stem = self.metadata["name"].replace(".", "-")[:32].rstrip("-")
        return "-".join(map(str, [stem, self.metadata["uid"][:6], *parts]))

    @property
    def planned(self) -> tuple[Block, ...]:
        return blocks_of(self.spec)[: self.status.planned_blocks]

    @property
    def block(self) -> BlockStatus:
        """The latest attempt."""
        return self.status.blocks[-1]

    @property
    def title(self) -> str:
        return f"block {self.block.index} ({self.block.arm})"

    @property
    def preset(self) -> Preset:
        return PRESETS[self.accelerator.type]

    @property
    def series(self) -> list[BlockStatus]:
        """The attempts since the experiment last started over."""
        return [block for block in self.status.blocks if block.series == self.status.series]

    @property
    def finished_blocks(self) -> int:
        return sum(block.outcome in FINISHED for block in self.series)

    @property
    def may_have_moved(self) -> bool:
        """Whether the device was let go since the last finished block, so that another one is no anomaly."""
        earlier = [block for block in self.series[:-1] if block.tenure]
        finished = [block for block in earlier if block.outcome in FINISHED]
        return finished[-1].tenure != self.block.tenure if finished else bool(earlier)

    def pinned_image(self, image: str) -> str:
        return next((pin.digest for pin in self.status.images if pin.image == image), image)

    def is_lost(self, node: str | None) -> bool:
        return self.observed.fleet.is_lost(node, self.now, self.settings.node_loss_seconds, self.status.step_since)

    def overdue(self, limit: str, since: str | None = None) -> bool:
        start = since or self.status.step_since
        return start is not None and (self.now - datetime.fromisoformat(start)).total_seconds() > seconds(limit)

    def update(self, **fields: Any) -> Self:
        return replace(self, status=self.status.model_copy(update=fields))

    def update_block(self, **fields: Any) -> Self:
        return self.update(blocks=(*self.status.blocks[:-1], self.block.model_copy(update=fields)))

    def enter(self, step: Step, **fields: Any) -> Self:
        # A refusal was about the step that is left.
        left = replace(self, observed=replace(self.observed, refusal=None))
        return left.update(step=step, step_since=timestamp(self.now), obstacle=None, **fields)

    def notice(self, reason: str, message: str, *, warning: bool = False) -> Self:
        return replace(self.update(message=message), notices=(*self.notices, Notice(reason, message, warning)))

    def wait(self, message: str, obstacle: str | None = None) -> Self:
        """Say what is awaited. An obstacle is announced once."""
        if obstacle is None or obstacle == self.status.obstacle:
            return self.update(message=": ".join(filter(None, [message, obstacle])), obstacle=obstacle)
        return self.update(obstacle=obstacle).notice("Waiting", f"{message}: {obstacle}", warning=True)
