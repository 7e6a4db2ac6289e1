"""What a replay knows of one wave that failed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import WaveRecord
from parity_runner.measure.shrink.history import LeadUp
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Request, Wave
from parity_runner.plan import WorkloadPlan


@dataclass
class FailingWave:
    """One wave's requests and manner, with all that any block or repeat recorded against them."""

    arm: str
    workload: WorkloadPlan
    number: int
    against: str | None
    """For a difference between blocks: the arm that gave the other side."""
    concurrency: int
    """What its cell reached in the bundle."""
    reasons: dict[Reason, None] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    errors: list[Output] = field(default_factory=list)
    drafted: bool = False
    """Whether its workload had speculation in the bundle."""
    lost: set[tuple[str, str]] = field(default_factory=set)
    """Each graded request that lost a mark under load, and the mark."""
    allows_rounding: bool = False
    """Whether a gate lets its outputs differ, so that only what scores as corrupted is a failure."""
    lead_ups: Sequence[LeadUp] = ((),)
    """What may have to go before it, from the least to the most."""
    record: WaveRecord | None = None
    """Where whole replies are compared: the wave as the bundle has it."""
    references: dict[str, Output] = field(default_factory=dict)
    """The bundle's own, for its outputs that differed, where they were seen twice."""
    adapters: set[str] = field(default_factory=set)
    """The models beside the arm's own that it or its lead-up went to."""
    tries_needed: int = 1
    """Fewer clean tries than this are no evidence."""
    is_too_rare: bool = False
    """Even so many would be likely to miss it."""

    @property
    def sent(self) -> list[Request]:
        """Without those that the server had refused alone."""
        return [each for _, each in self.record.sent()] if self.record else [*self.wave.requests]

    @property
    def wave(self) -> Wave:
        return self.workload.waves[self.number]

    @property
    def label(self) -> str:
        wave = self.wave
        where = f"{wave.cell} {wave.role}" if wave.cell else f"{wave.requests[0].key} alone"
        return f"{where} (wave {self.number})"
