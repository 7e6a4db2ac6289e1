"""The raw evidence in a bundle. Analysis reads nothing else."""

from typing import Literal

from pydantic import Field

from parity_runner.base.document import Document
from parity_runner.devices.device import Device
from parity_runner.model.datasets import Dataset
from parity_runner.model.output import Output
from parity_runner.model.waves import Role
from parity_runner.spec.experiment import ParityExperiment

FORMAT_VERSION = 1

AttemptOutcome = Literal["Complete", "Crashed", "Interrupted", "CouldNotRun", "DeviceChanged"]
FINISHED: tuple[AttemptOutcome, ...] = ("Complete", "Crashed")
"""A crash is a finding, so its block is not run again."""


class Header(Document):
    """What the bundle is evidence of."""

    format_version: int = FORMAT_VERSION
    generator: str
    created_at: str
    plan_sha256: str
    experiment: ParityExperiment
    datasets: dict[str, Dataset] = Field(default_factory=dict)
    """By workload."""


class Inputs(Document):
    prompts: dict[str, list[int] | str]


class WaveRecord(Document):
    workload: str
    number: int | None = None
    """Its place among the workload's planned waves. A probe has none."""
    role: Role
    cell: str | None = None
    repeat: int = 0
    streamed: bool = False
    running: list[int] = Field(default_factory=list)
    """The readings of the engine's running gauge that were above zero."""
    cache_reset: bool = False
    cache_hits: int | None = None
    """How far the engine's hit counter moved."""
    client_lag: float | None = None
    """In a timed wave, the longest that the client's event loop was held up."""
    stalls: list[tuple[float, float]] = Field(default_factory=list)
    """When it was, in the outputs' times."""
    errors_explained_by: AttemptOutcome | None = None
    """Set when the server died, was evicted or refused in this wave, so that its errors are no finding of their own."""
    unsettled: bool = False
    """The runner died before it knew what had become of the server."""
    outputs: list[Output]

    def failures(self) -> list[Output]:
        """The errors that are the server's to answer for."""
        return [] if self.errors_explained_by else [each for each in self.outputs if each.error and not each.cancelled]


class Fingerprints(Document):
    """Lets a later block see cheaply which of its references differ. Analysis does not rely on it."""

    references: dict[str, str]


class AttemptClaim(Document):
    index: int
    round: int
    arm: str
    attempt: int
    series: int = 0
    """How often the experiment had started over, on another device."""
    started_at: str


class Launch(Document):
    """What is known of a server before it loads its model."""

    command: list[str]
    env: dict[str, str]
    image: str | None = None
    image_digest: str | None = None
    file_hashes: dict[str, str]
    node: str
    devices: list[Device]
    attached: bool = False
    """The server was running already, so nothing is known of its start or its device."""
    device_problem: str | None = None
    """Why the devices could not be identified."""
    device_unseen: bool = False
    """The devices are known from their DRA claim alone."""


class Provenance(Launch):
    engine: str
    engine_version: str | None = None
    model: str | None = None
    prefix_cache: str | None = None
    cache_off_flag: bool = False
    ready_at: str | None = None
    client: str


class AttemptEnd(Document):
    outcome: AttemptOutcome
    message: str = ""
    waves: int
    ended_at: str


class ExperimentEnd(Document):
    """What whoever ran the blocks knew when sealing."""

    error: str | None = None
    """Why the experiment ended early."""
    series: int = 0
    """The series that the experiment ended in."""
    sealed_at: str
