"""The raw evidence of an attempt."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible
from parity_runner.devices.counters import CardReadings
from parity_runner.devices.device import Device
from parity_runner.engines.config import EngineConfig
from parity_runner.evidence_kinds import compares_whole_replies
from parity_runner.formats.fields import StoredCompare
from parity_runner.formats.plan import WaveSettings, settings_of
from parity_runner.model.output import REFUSALS, Output
from parity_runner.model.waves import Request, Wave
from parity_runner.plan import WorkloadPlan

AttemptOutcome = Literal["Complete", "Crashed", "Interrupted", "CouldNotRun", "DeviceChanged"]
StoredOutcome = Annotated[AttemptOutcome, Extensible()]
FINISHED: tuple[AttemptOutcome, ...] = ("Complete", "Crashed")
"""A crash is a finding, so its block is not run again."""


class Inputs(Document):
    prompts: dict[str, list[int] | str]
    tokenizer_probe: list[int] | None = Field(None, exclude_if=lambda probe: probe is None)
    """Where a distance is measured: what the same tokenizer made of a fixed text."""


class WaveRecord(WaveSettings):
    """One wave: what was asked, how it is checked, and what came back."""

    workload: str
    """The workload's name."""
    number: int | None = None
    """Its place among the workload's waves: first the planned ones, then those that it chose. A probe has none."""
    compare: StoredCompare = ()
    """The kinds of evidence that an output is compared with its reference by."""
    requests: tuple[Request, ...] = ()
    """Format 1 stored none, and its reader fills them in."""
    running: list[int] = Field(default_factory=list)
    """The readings of the running gauge that were above zero, each for the busiest engine."""
    engines: int = Field(1, ge=1)
    """How many data-parallel engines the wave may have been spread over."""
    cache_reset: bool = False
    """Whether the server acknowledged that it had emptied its prefix cache."""
    cache_hits: int | None = None
    """How far the engine's hit counter moved."""
    drafts: int | None = None
    """How far its counter of speculative drafts moved."""
    preemptions: int | None = None
    """How far its counter of preemptions moved."""
    shared_openings: list[int] | None = None
    """Where a reply reports a hit after a reset: for each output, how many leading tokens its prompt shares with
    another of the wave."""
    client_lag: float | None = None
    """In a timed wave, the longest that the client's event loop was held up."""
    stalls: list[tuple[float, float]] = Field(default_factory=list)
    """When the client's event loop was held up, in the outputs' times."""
    errors_explained_by: StoredOutcome | None = None
    """Set when the server died, was evicted or refused in this wave, so that its errors are no finding of their own."""
    unsettled: bool = False
    """The runner died before it knew what had become of the server."""
    refused: list[str] = Field(default_factory=list)
    """The optional requests that the server declined. Their errors are no finding."""
    outputs: list[Output]
    """One for each request that was sent, in the order of `requests`."""

    @classmethod
    def of(cls, workload: WorkloadPlan, wave: Wave, number: int | None, **observed: Any) -> Self:
        asked = {"workload": workload.name, "number": number, "compare": workload.compare, "requests": wave.requests}
        return cls(**settings_of(wave), **asked, **observed)

    @cached_property
    def wave(self) -> Wave:
        return self.wave_of(self.requests)

    @property
    def compares_whole_replies(self) -> bool:
        return compares_whole_replies(self.compare)

    @property
    def preempted(self) -> bool:
        return bool(self.preemptions) or any(each.preemptions for each in self.outputs if not each.error)

    def sent(self) -> Iterator[tuple[int, Request]]:
        """Each output's place with its request. They are in one order, and some requests may not have been sent."""
        requests = iter(self.requests)
        by_key = {each.key: each for each in self.requests}
        for slot, output in enumerate(self.outputs):
            if request := next((each for each in requests if each.key == output.request), by_key.get(output.request)):
                yield slot, request

    def failures(self) -> list[Output]:
        """The errors that are the server's to answer for."""
        failed = (
            [] if self.errors_explained_by else [each for each in self.outputs if each.error and not each.cancelled]
        )
        failed = [each for each in failed if not (each.request in self.refused and each.is_refusal)]
        # No server has to score.
        return [each for each in failed if each.status not in (*REFUSALS, 501)] if self.role == "scoring" else failed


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
    """What started the server, with secrets masked."""
    env: dict[str, str]
    """The variables that it was given, with secrets masked."""
    image: str | None = None
    """The server's image, as it was named."""
    image_digest: str | None = None
    """The digest of the image that ran."""
    file_hashes: dict[str, str]
    """The SHA-256 of each of hashPaths, by path."""
    node: str
    """Where the server ran."""
    devices: list[Device]
    """The devices that it had."""
    attached: bool = False
    """The server was running already, so nothing is known of its start or its device."""
    device_problem: str | None = None
    """Why the devices could not be identified."""
    device_unseen: bool = False
    """The devices are known from their DRA claim alone."""


class Provenance(Launch):
    engine: str
    """The wire protocol, as in the spec."""
    engine_version: str | None = None
    """As the server reports it."""
    engine_build: dict[str, str] | None = None
    """What else the engine says of its build and its model, such as commit hashes."""
    model: str | None = None
    """The model that it served."""
    models: tuple[str, ...] = Field(default=(), exclude_if=lambda models: not models)
    """Where requests name their own: the models and adapters that the server lists."""
    prefix_cache: str | None = None
    """How requests were kept from hitting the prefix cache: `Disabled`, `Salt` or `Reset`."""
    cache_off_flag: bool = False
    """Whether its command turns the prefix cache off."""
    engine_config: EngineConfig | None = None
    """What it tells of its batching and its cache."""
    ready_at: str | None = None
    """When it was ready for requests."""
    card_readings: CardReadings | None = Field(default=None, exclude_if=lambda readings: readings is None)
    """Absent where the server can reach no card, and in bundles from before cards were read."""
    tokenizer_probe: list[int] | None = Field(default=None, exclude_if=lambda probe: probe is None)
    """Where a distance is measured: what its tokenizer made of a fixed text."""
    other_tokenizer: tuple[str, ...] = Field(default=(), exclude_if=lambda workloads: not workloads)
    """The distance workloads that were not run, since their token IDs would mean other texts to this server."""
    client: str
    """The runner's release, and its version of Python."""


class AttemptEnd(Document):
    outcome: StoredOutcome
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
