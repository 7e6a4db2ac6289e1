"""Reads one attempt's records, once."""

from collections.abc import Collection
from dataclasses import dataclass

from parity_runner.analysis.evidence.workload import Seen
from parity_runner.bundle.reader import Attempt
from parity_runner.formats.records import FINISHED, Claim, Outcome, Provenance
from parity_runner.model.output import Output
from parity_runner.plan import Plan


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
        return self.finished or any(seen.references or seen.cells for seen in self.workloads.values())


def study(plan: Plan, attempt: Attempt, owed: Collection[str], known: dict[str, Output]) -> Studied:
    """`owed` names the workloads that a complete attempt has run. Attempts share `known`, to save memory."""
    workloads = {workload.name: Seen(workload, attempt.claim, known) for workload in plan.workloads}
    for wave in attempt.reruns():
        if wave.workload in workloads:
            workloads[wave.workload].add_rerun(wave)
    cache_is_off = bool(attempt.provenance and attempt.provenance.cache_off_flag)
    waves = voided = 0
    for wave in attempt.waves():
        if wave.workload in workloads:
            workloads[wave.workload].add(wave, cache_is_off)
        waves += 1
        voided += sum(
            o.cancelled or (wave.errors_explained_by == "Interrupted" and bool(o.error)) for o in wave.outputs
        )
    for seen in workloads.values():
        seen.finish()

    end = attempt.end
    outcome: Outcome = end.outcome if end else "Interrupted"
    message = end.message if end else "the runner left no end record"
    if end and end.outcome == "Complete" and (waves != end.waves or not all(workloads[name].whole for name in owed)):
        outcome, message = "Interrupted", "some of its records are missing from the store"
    return Studied(
        attempt.claim, attempt.provenance, outcome, message, end.ended_at if end else None, workloads, voided
    )
