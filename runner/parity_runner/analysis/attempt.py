"""Reads one attempt's waves once, and holds every output against the attempt's own references."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from parity_runner.analysis.compare import Check, check, has, wanted
from parity_runner.analysis.tally import Tally
from parity_runner.bundle.evidence import Attempt
from parity_runner.plan import Plan, WorkloadPlan
from parity_runner.records import FINISHED, Claim, Outcome, Output, Provenance, WaveRecord
from parity_runner.spec.fields import Evidence


@dataclass(frozen=True)
class Mismatch:
    request: str
    cell: str | None
    alone: bool
    streamed: bool
    check: Check


@dataclass(frozen=True)
class Failure:
    request: str
    cell: str | None
    error: str


@dataclass
class Seen:
    """What one attempt showed for one workload."""

    plan: WorkloadPlan
    references: dict[str, Output] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    missing: Counter[Evidence] = field(default_factory=Counter)
    cache_hits: int = 0
    """Waves with a reported hit."""
    cache_unknown: int = 0
    """Waves for which nothing shows that there was no hit."""
    cells: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    _waiting: list[tuple[WaveRecord, Output]] = field(default_factory=list)

    def add(self, wave: WaveRecord, cache_is_off: bool) -> None:
        self.failures += (Failure(output.request, wave.cell, output.error or "") for output in wave.failures())
        if wave.role in ("probe", "warmup"):
            return
        if wave.cell:
            self.cells[wave.cell].add_wave(wave)
        answered = [output for output in wave.outputs if not output.error]
        if wave.cache_hits or any(output.cached_tokens for output in answered):
            self.cache_hits += 1
        elif not (cache_is_off or wave.cache_reset or wave.cache_hits == 0):
            self.cache_unknown += any(output.cached_tokens is None for output in answered)
        for output in answered:
            self.missing.update(k for k in wanted(self.plan.compare, streamed=wave.streamed) if not has(output, k))
            if output.request in self.references:
                self._check(wave, output)
            elif wave.role in ("before", "after") and not wave.streamed:
                self.references[output.request] = output
            else:
                self._waiting.append((wave, output))

    def finish(self) -> None:
        """Check the outputs whose first reference failed against their second."""
        for wave, output in self._waiting:
            if output.request in self.references:
                self._check(wave, output)
        self._waiting.clear()

    def _check(self, wave: WaveRecord, output: Output) -> None:
        result = check(self.references[output.request], output, self.plan.compare, streamed=wave.streamed)
        if wave.cell:
            self.cells[wave.cell].add_check(result, wave)
        if result.differing:
            self.mismatches.append(Mismatch(output.request, wave.cell, len(wave.outputs) == 1, wave.streamed, result))

    @property
    def unstable(self) -> set[str]:
        """The requests that differed from themselves when they ran alone."""
        return {mismatch.request for mismatch in self.mismatches if mismatch.alone}


@dataclass(frozen=True)
class Studied:
    claim: Claim
    provenance: Provenance | None
    outcome: Outcome
    message: str
    ended_at: str | None
    workloads: dict[str, Seen]
    voided_errors: int

    @property
    def arm(self) -> str:
        return self.claim.arm

    @property
    def label(self) -> str:
        return f"block {self.claim.index}" + (f" attempt {self.claim.attempt}" if self.claim.attempt else "")

    @property
    def complete(self) -> bool:
        return self.outcome == "Complete"

    @property
    def finished(self) -> bool:
        return self.outcome in FINISHED

    @property
    def measured(self) -> bool:
        return self.finished or any(seen.references for seen in self.workloads.values())


def study(plan: Plan, attempt: Attempt) -> Studied:
    workloads = {workload.name: Seen(workload) for workload in plan.workloads}
    cache_is_off = bool(attempt.provenance and attempt.provenance.cache_off_flag)
    waves = voided = planned = 0
    for wave in attempt.waves():
        if wave.workload in workloads:
            workloads[wave.workload].add(wave, cache_is_off)
        waves += 1
        planned += len(wave.outputs) if wave.role != "probe" else 0
        voided += sum(
            o.cancelled or (wave.errors_explained_by == "Interrupted" and bool(o.error)) for o in wave.outputs
        )
    for seen in workloads.values():
        seen.finish()

    end = attempt.end
    outcome: Outcome = end.outcome if end else "Interrupted"
    message = end.message if end else "the runner left no end record"
    if end and end.outcome == "Complete" and (waves != end.waves or planned != plan.requests_per_block):
        outcome, message = "Interrupted", "some of its records are missing from the store"
    return Studied(
        attempt.claim, attempt.provenance, outcome, message, end.ended_at if end else None, workloads, voided
    )
