"""A run's status. It is also the operator's only memory of where the run stands."""

from typing import Literal

from parity_operator.resources.status import Bundle, Condition, PinnedImage
from parity_runner.base.document import Described
from parity_runner.formats.fleet import Target

RunPhase = Literal["Pending", "Running", "Comparing", "Completed", "Errored"]
UNSETTLED = ("Waiting", "Running")
"""The states of a target that has no result yet."""


class RunStatus(Described):
    phase: RunPhase = "Pending"
    """Whether the run was carried out. What it found is its verdict."""
    verdict: Literal["Pass", "Fail", "Inconclusive"] | None = None
    """What its experiments and their comparison found."""
    reasons: tuple[str, ...] = ()
    """The reasons of the gating findings that have the verdict's rank."""
    message: str = ""
    """What is happening, or how it ended."""
    progress: str | None = None
    """Targets that are settled, out of all."""
    targets: tuple[Target, ...] = ()
    """Each node or device that it is to cover."""
    per: Literal["Node", "Device"] | None = None
    """What a target stands for."""
    sample_cursor: str | None = None
    """The last target of its sample. The next run's begins after it."""
    images: tuple[PinnedImage, ...] = ()
    """The digests that all of its experiments use."""
    images_resolved: bool = False
    """Whether a first experiment has started every image. The others wait for that."""
    baseline: str | None = None
    """The run that it was held against."""
    baseline_latency_ratio: float | None = None
    """The fleet's latency over the baseline's."""
    became_baseline: bool = False
    """Whether it is the schedule's earliest passing run."""
    rollup: Bundle | None = None
    """Where its roll-up is."""
    job_attempt: int = 0
    """The attempt of the Job that makes the roll-up."""
    phase_since: str | None = None
    """When the phase began."""
    started_at: str | None = None
    """When the run began."""
    finished_at: str | None = None
    """When it ended."""
    observed_generation: int | None = None
    """The generation of the spec that this status is about."""
    conditions: tuple[Condition, ...] = ()
    """Finished and Passed."""
