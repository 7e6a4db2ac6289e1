"""Reads an attempt's records as the analysis does, and picks the few failures that stand for each of its findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from parity_runner.analysis.evidence.attempt import attempt_evidence
from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.rounding import RoundingJudge
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.bundle.reader import Attempt
from parity_runner.formats.records import WaveRecord
from parity_runner.measure.server import could_not_connect
from parity_runner.measure.shrink.history import ConfirmedReferences
from parity_runner.measure.shrink.symptom import MIN_GROSS_NATS, Symptom
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason
from parity_runner.model.waves import Wave
from parity_runner.plan import ExperimentPlan, WorkloadPlan
from parity_runner.spec.experiment import Spec

_MAX_WAVES = 3


@dataclass(frozen=True)
class Failure:
    symptom: Symptom
    workload: WorkloadPlan
    """With the waves that it chose as it ran."""
    number: int
    slot: int
    """Among the requests that were sent."""
    check: CheckResult
    references: dict[str, Output] = field(repr=False)
    one_in: int = 0
    """Of how many requests under load one failed for that reason."""
    output: Output | None = None

    @property
    def wave(self) -> Wave:
        return self.workload.waves[self.number]


class AttemptFailures:
    def __init__(self, spec: Spec, plan: ExperimentPlan, attempt: Attempt) -> None:
        self._spec = spec
        self._attempt = attempt
        self._errors: list[tuple[str, int, int, Output]] = []
        self._last: list[WaveRecord] = []
        self._sent: dict[tuple[str, int], set[str]] = {}
        """For the waves of which some requests were left out."""
        self.confirmed = ConfirmedReferences()
        self._loaded: Counter[str] = Counter()
        self._evidence = attempt_evidence(plan, replace(attempt, waves=self._noting), (), {}).workloads
        self._as_run = {name: each.plan.extended_by(each.chosen) for name, each in self._evidence.items()}

    def was_sent(self, workload: str, number: int, key: str) -> bool:
        return key in self._sent.get((workload, number), (key,))

    def by_reason(self) -> list[list[Failure]]:
        """The most promising of each reason first. A crash comes last, since the others need the server."""
        groups: dict[Reason, list[Failure]] = defaultdict(list)
        for each in (*self._mismatches(), *self._failed_requests()):
            groups[each.symptom.reason].append(each)
        chosen = [self._best(group) for group in groups.values()]
        return self._with_outputs([*chosen, *filter(None, [self._crash()])])

    def _noting(self) -> Iterator[WaveRecord]:
        for record in self._attempt.waves():
            if record.number is not None:
                self.confirmed.add(record)
                self._last = [*self._last[-1:], record]
                self._loaded[record.workload] += len(record.outputs) * (len(record.outputs) > 1)
                if len(record.outputs) < len(record.requests):
                    self._sent[record.workload, record.number] = {each.request for each in record.outputs}
                for failed in record.failures()[:1]:
                    self._errors.append((record.workload, record.number, record.outputs.index(failed), failed))
            yield record

    def _failure(self, symptom: Symptom, name: str, number: int, slot: int, check: CheckResult) -> Failure:
        return Failure(symptom, self._as_run[name], number, slot, check, self._evidence[name].references)

    def _mismatches(self) -> Iterator[Failure]:
        judge = RoundingJudge([each.rescoring for each in self._evidence.values()])
        for name, evidence in self._evidence.items():
            evidence.judge_rounding(judge, is_gated=self._spec.gates.allow_rounding)
            for each, also_alone in evidence.blamed():
                if symptom := self._symptom(evidence, each, also_alone=also_alone):
                    yield self._failure(symptom, name, each.mismatch.wave or 0, each.mismatch.slot or 0, each.check)

    def _symptom(self, evidence: WorkloadEvidence, failed: FailedCheck, *, also_alone: bool) -> Symptom | None:
        gates, reason, found = self._spec.gates, failed.mismatch.reason, failed.mismatch.rescored
        if reason in WITHIN_AN_ARM and (gates.allow_rounding or (gates.max_distance and evidence.plan.candidates)):
            if not (found and found.verdict == "Corrupted" and failed.request.check == "reference"):
                return None
            reason = Reason.CORRUPTED if gates.allow_rounding else reason
            if "validity" in failed.check.differing:
                return Symptom.of_invalid(reason, failed.check)
            return Symptom(reason, "damaged", nats=max(MIN_GROSS_NATS, 2 * (found.allowed or 0)))
        if also_alone:
            return None
        if reason is Reason.INVALID_OUTPUT or failed.breaks_relation:
            return Symptom.of_invalid(reason, failed.check)
        return Symptom(reason, "differs") if failed.request.check == "reference" else None

    def _failed_requests(self) -> Iterator[Failure]:
        for name, number, slot, failed in self._errors:
            if number < len(self._as_run[name].waves):
                yield self._failure(Symptom.of_error(failed), name, number, slot, _said(failed.error))

    def _crash(self) -> list[Failure]:
        """A server may die a moment after the wave that killed it, so the one before the last is a suspect too."""
        if not ((end := self._attempt.end) and end.outcome == "Crashed"):
            return []
        reached = (each for each in reversed(self._last) if not all(map(could_not_connect, each.outputs)))
        symptom, said = Symptom(Reason.SERVER_CRASHED, "crash"), _said(end.message)
        return [self._failure(symptom, each.workload, each.number or 0, 0, said) for each in reached]

    def _best(self, group: list[Failure]) -> list[Failure]:
        """What is small already, then what shows token IDs, then what has a sure reference, then the earliest."""

        def rank(each: Failure) -> tuple[int, bool, bool, int]:
            is_doubtful = each.wave.is_lone and each.wave.requests[0].key not in self.confirmed.keys
            return len(each.wave.requests), each.wave.streamed, is_doubtful, each.number

        distinct: dict[object, Failure] = {}
        for each in sorted(group, key=rank):
            asked = (each.wave.cell, each.wave.streamed, *(request.key for request in each.wave.requests))
            distinct.setdefault(asked, replace(each, one_in=self._loaded[each.workload.name] // len(group)))
            if len(distinct) == _MAX_WAVES:
                break
        return [*distinct.values()]

    def _with_outputs(self, groups: list[list[Failure]]) -> list[list[Failure]]:
        wanted = {(each.workload.name, each.number) for group in groups for each in group}
        outputs: dict[tuple[str, int | None], list[Output]] = {}
        records = self._attempt.waves()
        while len(outputs) < len(wanted) and (record := next(records, None)):
            if (record.workload, record.number) in wanted:
                outputs[record.workload, record.number] = record.outputs
        return [[_with_output(each, outputs[each.workload.name, each.number]) for each in group] for group in groups]


def _with_output(failure: Failure, outputs: list[Output]) -> Failure:
    if (symptom := failure.symptom).kind == "crash":
        return failure
    output = outputs[failure.slot]
    return replace(
        failure, output=output, symptom=replace(symptom, corrupted=output.text if symptom.kind == "damaged" else None)
    )


def _said(problem: str | None) -> CheckResult:
    return CheckResult((), (), problem=problem)
