"""What one workload's records show in one attempt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from parity_runner.analysis.checker import UNCHECKED_ROLES, CheckedOutput, Checker
from parity_runner.analysis.evidence.cache_hits import (
    cached_tokens,
    is_harmless_hit,
    is_proven_hit,
    may_hide_a_hit,
    must_miss,
)
from parity_runner.analysis.evidence.cell import CellEvidence
from parity_runner.analysis.evidence.coverage import CoverageEvidence
from parity_runner.analysis.evidence.damage import looks_damaged, why_damaged
from parity_runner.analysis.evidence.failed_check import FailedCheck, reason_for
from parity_runner.analysis.evidence.lone_causes import LoneCauses
from parity_runner.analysis.evidence.readings import DistanceEvidence
from parity_runner.analysis.evidence.rescoring import RescoringEvidence
from parity_runner.analysis.evidence.rounding import RoundingJudge
from parity_runner.analysis.forensics import ObservedOutput, describe_mismatch, with_rescoring
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import AttemptClaim, WaveRecord
from parity_runner.model.capabilities import Feature
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason
from parity_runner.model.waves import ChosenWaves, Grader, Wave
from parity_runner.plan import WorkloadPlan


@dataclass(frozen=True)
class FailedRequest:
    request: str
    cell: str | None
    error: str
    wave: int | None


@dataclass
class WorkloadEvidence:
    plan: WorkloadPlan
    claim: AttemptClaim
    checker: Checker = field(default_factory=Checker)
    numbers: set[int] = field(default_factory=set)
    """The waves that were recorded in full."""
    _chosen: ChosenWaves = field(default_factory=ChosenWaves)
    mismatches: list[FailedCheck] = field(default_factory=list)
    reruns: dict[tuple[str | None, str], list[Output]] = field(default_factory=dict)
    """By cell and request. Those that ran alone have no cell."""
    failures: list[FailedRequest] = field(default_factory=list)
    problems_alone: dict[tuple[str, bool], list[str | None]] = field(default_factory=dict)
    """By request and whether it streamed: what its rule objected to, each time that it ran alone."""
    features: Counter[Feature] = field(default_factory=Counter)
    """In how many waves the engine reported each."""
    drafted_under_load: bool = False
    prompt_loads: Counter[int] = field(default_factory=Counter)
    """By the prompt tokens that were sent together, how many waves had that many."""
    cached: Counter[str] = field(default_factory=Counter)
    """By request, how many tokens of its reference's prompt came from the prefix cache."""
    cache_misses: Counter[str] = field(default_factory=Counter)
    """By cell, the requests that were meant to hit the prefix cache, and were not shown to."""
    cache_hits: int = 0
    """Waves with a hit that was not wanted."""
    cache_unknown: int = 0
    """Waves that may have had a hit, since the server does not report hits."""
    cells: dict[str, CellEvidence] = field(default_factory=lambda: defaultdict(CellEvidence))
    distance: DistanceEvidence = field(default_factory=DistanceEvidence)
    rescoring: RescoringEvidence = field(default_factory=RescoringEvidence)
    was_rescored: bool = False
    is_salted: bool = False
    """Whether its requests had cache salts, which is trusted on the routes that report no hits."""
    coverage: CoverageEvidence = field(default_factory=CoverageEvidence)

    @property
    def chosen(self) -> list[Wave]:
        """The waves that the workload chose as it ran."""
        return self._chosen.waves

    @property
    def references(self) -> dict[str, Output]:
        return self.checker.references

    def add_rerun(self, record: WaveRecord) -> None:
        if self.was_rescored:
            self.rescoring.add(record)
        for output in record.outputs if record.role != "scoring" else ():
            self.reruns.setdefault((record.cell, output.request), []).append(output)

    def add(self, record: WaveRecord, cache_is_off: bool) -> None:
        self.failures += (
            FailedRequest(o.request, record.cell, o.error or "", record.number) for o in record.failures()
        )
        if self.plan.candidates and record.role in ("before", "checked", "after", "scoring"):
            self.distance.add(record := self.distance.compacted(record))
        if record.number is None:
            return
        if self._is_complete(record, record.number):
            self.numbers.add(record.number)
        if record.number >= len(self.plan.waves):
            self._chosen.add(record.wave)
        if record.compares_whole_replies:
            self.coverage.add(record)
        if record.role in UNCHECKED_ROLES:
            return
        if record.cell:
            self.cells[record.cell].add_wave(record)
        if self.was_rescored or any(each.judged for each in record.requests):
            self.rescoring.add(record)
        self._note_cache(record, cache_is_off)
        self._note_features(record)
        if record.wave.gives_references:
            for output in (each for each in record.outputs if not each.error):
                self.cached.setdefault(output.request, cached_tokens(record))
        for checked in self.checker.check(record):
            self._count(checked)

    def finish(self) -> None:
        for checked in self.checker.finish():
            self._count(checked)
        tried = {
            each.key for wave in (*self.plan.waves, *self.chosen) if wave.gives_references for each in wave.requests
        }
        chosen = (each for wave in self.chosen if wave.role not in UNCHECKED_ROLES for each in wave.requests)
        self.checker.missing["reference"] += sum(each.check == "reference" and each.key not in tried for each in chosen)
        self.reruns = {(cell, request): outputs for (cell, request), outputs in self.reruns.items() if cell is None}

    def judge_rounding(self, judge: RoundingJudge, *, is_gated: bool) -> None:
        """Without the gate, a server that scored nothing leaves its mismatches to their margins."""
        for index, each in enumerate(self.mismatches):
            if each.outputs and (is_gated or judge.has_scored):
                found = judge.judge(each.request, *each.outputs, each.check)
                damaged = each.looks_damaged if found.verdict == "Unjudged" else found.verdict == "Corrupted"
                judged = with_rescoring(each.mismatch, found)
                self.mismatches[index] = replace(each, mismatch=judged, looks_damaged=damaged, outputs=None)
        self.name_lone_causes()

    def name_lone_causes(self) -> None:
        """For when every record is in."""
        causes = LoneCauses(self.mismatches)
        self.mismatches = [causes.corrected(each, is_generated=self.plan.is_generated) for each in self.mismatches]

    def blamed(self) -> Iterator[tuple[FailedCheck, bool]]:
        """Each mismatch, and whether it also differs alone: the batch or the cache cannot be blamed for that."""
        causes = LoneCauses(self.mismatches)
        return ((each, causes.reason_without_load(each) is not None) for each in self.mismatches)

    def attributed_mismatches(self) -> Iterator[Mismatch]:
        causes = LoneCauses(self.mismatches)
        for each in self.mismatches:
            reason = causes.reason_without_load(each)
            yield each.mismatch.model_copy(update={"reason": reason}) if reason else each.mismatch

    @property
    def whole(self) -> bool:
        return self.numbers == set(range(len(self.plan.waves) + len(self.chosen)))

    @property
    def unstable(self) -> set[str]:
        """The requests that differed from themselves when they ran alone."""
        return set(LoneCauses(self.mismatches).unstable)

    def _is_complete(self, record: WaveRecord, number: int) -> bool:
        """Whether it asks what was planned, and has every output. Only follow-ups and refused ones are left unsent."""
        if number < len(self.plan.waves) and (
            record.compare != self.plan.compare
            or _without_inputs(record.wave) != _without_inputs(self.plan.waves[number])
        ):
            return False
        return len(record.outputs) >= sum(not (request.follow_up or request.optional) for request in record.requests)

    def _note_cache(self, record: WaveRecord, cache_is_off: bool) -> None:
        if record.cache == "Hit":
            answered = sum(not output.error for output in record.outputs)
            self.cache_misses[record.cell or record.workload] += 0 if is_proven_hit(record) else answered
        elif must_miss(record):
            if cached_tokens(record):
                self.cache_hits += not is_harmless_hit(record)
            else:
                self.cache_unknown += may_hide_a_hit(record, cache_is_off=cache_is_off, is_salted=self.is_salted)

    def _note_features(self, record: WaveRecord) -> None:
        outputs = [output for output in record.outputs if not output.error]
        self.features["cache hits"] += cached_tokens(record) > 1
        self.features["speculation"] += (drafted := bool(record.drafts) or any(each.drafts for each in outputs))
        self.drafted_under_load |= drafted and record.wave.width > 1
        self.features["preemption"] += record.preempted
        together = [each.prompt_tokens or 0 for each in outputs[: record.wave.width]]
        self.prompt_loads[max(together, default=0) if record.requests[-1].release_at else sum(together)] += 1

    def _count(self, checked: CheckedOutput) -> None:
        request = checked.request
        if request.check != "reference" and checked.record.wave.width == 1:
            self.problems_alone.setdefault((request.key, checked.streamed), []).append(checked.result.problem)
        result: CheckResult | None = checked.result
        if isinstance(request.check, Grader) and checked.marks is not None:
            self._count_marks(checked, checked.marks, request.check.tolerance)
            # A flipped mark counts as a mismatch of its cell, but only a fall of the score is a finding.
            result = checked.result if checked.result.problem else checked.reply_change
        else:
            self._count_comparison(checked)
        if result and result.differing:
            self.mismatches.append(self._failed_check(checked, result))

    def _count_marks(self, checked: CheckedOutput, marks: dict[str, bool], tolerance: int) -> None:
        record, key = checked.record, checked.request.key
        if not record.cell:
            return
        cell = self.cells[record.cell]
        cell.marks.add(record.wave, key, marks, self.checker.marks_alone.get(key, marks), tolerance)
        cell.marks.add_reply(checked.output, marks)
        cell.add_check(checked.result, record.wave)

    def _count_comparison(self, checked: CheckedOutput) -> None:
        record = checked.record
        if not record.cell:
            return
        cell = self.cells[record.cell]
        cell.add_check(checked.result, record.wave)
        if checked.reference and not (checked.streamed or self.plan.is_generated):
            cell.add_variant(checked.output, checked.reference, record.compare)

    def _failed_check(self, checked: CheckedOutput, result: CheckResult) -> FailedCheck:
        record, request, reason = checked.record, checked.request, reason_for(checked)
        alone = reason is Reason.NOT_REPEATABLE
        if alone and record.wave.width == 1 and cached_tokens(record) != self.cached[request.key]:
            reason = Reason.CACHE_DEPENDENT
        damage, is_suspect = None, False
        if checked.reference and reason is Reason.BATCH_DEPENDENT:
            damage = self._why_damaged(checked, checked.reference, result)
            is_suspect = looks_damaged(checked.output, checked.reference)
        return FailedCheck(
            mismatch=self._described(checked, result, reason),
            check=result,
            request=request,
            wave=record.wave,
            alone=alone,
            damage=damage,
            looks_damaged=is_suspect,
            had_cache_hit=bool(checked.output.cached_tokens),
            outputs=self._to_judge(checked) if reason in WITHIN_AN_ARM else None,
            breaks_relation=request.relation is not None and record.wave.gives_references and not checked.reference,
            preempted=record.preempted,
        )

    def _why_damaged(self, checked: CheckedOutput, reference: Output, result: CheckResult) -> str | None:
        if "validity" in result.differing and result.problem:
            return result.problem
        neighbours = [self.references[each.key] for each in checked.record.requests if each.key in self.references]
        return why_damaged(checked.output, reference, neighbours)

    def _described(self, checked: CheckedOutput, result: CheckResult, reason: Reason) -> Mismatch:
        record, request = checked.record, checked.request
        reference = None if reason is Reason.INVALID_OUTPUT else checked.reference
        return describe_mismatch(
            ObservedOutput(self.claim, reference, self.reruns.get((None, request.key), ())) if reference else None,
            ObservedOutput(self.claim, checked.output, self.reruns.get((record.cell, request.key), ())),
            result,
            greedy=not request.sampling.temperature,
            wave_outputs=record.outputs,
            reason=reason,
            workload=record.workload,
            cell=record.cell,
            wave=record.number,
            slot=checked.slot,
            streamed=checked.streamed if reference else record.streamed,
        )

    def _to_judge(self, checked: CheckedOutput) -> tuple[Output, Output] | None:
        """The reference and the output. Where a sequence was fed back, that sequence is both."""
        request = checked.request
        fed_back = request.follow_up if request.check != "reference" else None
        if fed_back and (source := self.references.get(fed_back.source)):
            return (source, source) if self.was_rescored or self.plan.references[0].judged else None
        if checked.reference and (self.was_rescored or request.judged or request.candidates):
            return checked.reference, checked.output.model_copy(update={"event_times": None, "event_tokens": None})
        return None


def _without_inputs(wave: Wave) -> object:
    """A record leaves a user's own prompt out. The outputs' hashes show that the inputs were the same."""
    requests = [(r.key, r.output_tokens, r.sampling, r.check, r.follow_up, r.release_at) for r in wave.requests]
    return replace(wave, requests=()), requests
