"""What one workload's records show in one attempt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from parity_runner.analysis.checker import UNCHECKED_ROLES, CheckedOutput, Checker
from parity_runner.analysis.evidence.cell import CellEvidence
from parity_runner.analysis.evidence.coverage import CoverageEvidence
from parity_runner.analysis.evidence.degeneracy import looks_damaged, why_damaged
from parity_runner.analysis.evidence.readings import DistanceEvidence
from parity_runner.analysis.evidence.rescoring import RescoringEvidence
from parity_runner.analysis.evidence.rounding import RoundingJudge
from parity_runner.analysis.forensics import ObservedOutput, describe_mismatch, with_rescoring
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import AttemptClaim, WaveRecord
from parity_runner.model.capabilities import Feature
from parity_runner.model.openings import hit_only_openings
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason
from parity_runner.model.waves import ChosenWaves, Grader, Request, Validator, Wave
from parity_runner.plan import WorkloadPlan


@dataclass(frozen=True)
class FailedCheck:
    mismatch: Mismatch
    check: CheckResult
    request: Request
    wave: Wave
    alone: bool = False
    """It differed with no load and no wanted cache hit."""
    damage: str | None = None
    """Why no rounding can have caused it, under load."""
    looks_damaged: bool = False
    had_cache_hit: bool = False
    outputs: tuple[Output, Output] | None = None
    """The reference and the output, kept until they are judged for rounding."""
    breaks_relation: bool = False
    preempted: bool = False
    """Whether the server preempted some request of its wave."""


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
                self.cached.setdefault(output.request, _cached_tokens(record))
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
        """Only all the lone outputs together tell a fault of streams or of the cache from one of the whole server."""
        alone = [each for each in self._differing_alone() if not each.streamed]
        every = {each.reason for each in alone}
        beyond_rounding = {each.reason for each in alone if _verdict(each) != "Rounding"}
        has_lone_stream = any(
            each.alone and each.mismatch.streamed and each.wave.width == 1 for each in self.mismatches
        )
        for index, each in enumerate(self.mismatches):
            found, reason = each.mismatch, each.mismatch.reason
            is_rounding = _verdict(found) == "Rounding"
            # That a server rounds differently each time does not explain what no rounding can do.
            unstreamed = beyond_rounding if _verdict(found) == "Corrupted" else every
            if each.alone and found.streamed and has_lone_stream and not (unstreamed or is_rounding):
                reason = Reason.STREAM_DIFFERS
            elif reason is Reason.CACHE_DEPENDENT and self.plan.is_generated and Reason.NOT_REPEATABLE in unstreamed:
                reason = Reason.NOT_REPEATABLE
            if reason is not found.reason:
                self.mismatches[index] = replace(each, mismatch=found.model_copy(update={"reason": reason}))

    def blamed(self) -> Iterator[tuple[FailedCheck, bool]]:
        """Each mismatch, and whether it also differs alone: the batch or the cache cannot be blamed for that."""
        return ((each, lone_reason is not None) for each, lone_reason in self._with_lone_reasons())

    def attributed_mismatches(self) -> Iterator[Mismatch]:
        for each, reason in self._with_lone_reasons():
            yield each.mismatch.model_copy(update={"reason": reason}) if reason else each.mismatch

    def _with_lone_reasons(self) -> Iterator[tuple[FailedCheck, Reason | None]]:
        alone = [*self._differing_alone()]
        by_request = {each.request: each.reason for each in alone if each.reason is not Reason.STREAM_DIFFERS}
        of_streams = next((each.reason for each in alone if each.streamed), None)
        kept = (each.mismatch for each in self.mismatches if each.wave.cache == "Kept" and each.wave.is_lone)
        cached = {_verdict(each) for each in kept if each.reason is Reason.CACHE_DEPENDENT}
        for each in self.mismatches:
            found = each.mismatch
            reason: Reason | None = None
            if each.breaks_relation:
                reason = next(filter(None, map(by_request.get, (found.request, *each.request.sources))), None)
            elif not each.alone and found.reason in (Reason.BATCH_DEPENDENT, Reason.CACHE_DEPENDENT):
                reason = by_request.get(found.request) or (of_streams if found.streamed else None)
                explains = cached - {"Rounding"} if _verdict(found) == "Corrupted" else cached
                if each.wave.cache == "Kept" and not each.wave.is_lone and explains:
                    reason = reason or Reason.CACHE_DEPENDENT
            yield each, reason

    @property
    def whole(self) -> bool:
        return self.numbers == set(range(len(self.plan.waves) + len(self.chosen)))

    @property
    def unstable(self) -> set[str]:
        """The requests that differed from themselves when they ran alone."""
        return {each.request for each in self._differing_alone() if each.reason is not Reason.STREAM_DIFFERS}

    def _differing_alone(self) -> Iterator[Mismatch]:
        return (each.mismatch for each in self.mismatches if each.alone)

    def _is_complete(self, record: WaveRecord, number: int) -> bool:
        """Whether it asks what was planned, and has every output. Only follow-ups and refused ones are left unsent."""
        if number < len(self.plan.waves) and (
            record.compare != self.plan.compare
            or _without_inputs(record.wave) != _without_inputs(self.plan.waves[number])
        ):
            return False
        return len(record.outputs) >= sum(not (request.follow_up or request.optional) for request in record.requests)

    def _note_cache(self, record: WaveRecord, cache_is_off: bool) -> None:
        answered = [output for output in record.outputs if not output.error]
        if record.cache == "Hit":
            self.cache_misses[record.cell or record.workload] += 0 if _is_proven_hit(record) else len(answered)
        elif record.cache == "Isolated" and any(each.input.needs_cache_isolation for each in record.requests):
            is_api = record.compares_whole_replies
            if _cached_tokens(record):
                # Real requests share templates and system prompts, and after a reset only the wave can have left them.
                is_own = is_api and ((record.cache_reset and not record.wave.is_lone) or _hit_only_itself(record))
                self.cache_hits += not (
                    is_own or hit_only_openings(record.outputs, record.shared_openings, record.cache_hits)
                )
            elif not (cache_is_off or record.cache_reset or record.cache_hits == 0 or (is_api and self.is_salted)):
                self.cache_unknown += any(each.cached_tokens is None and not each.embeddings for each in answered)

    def _note_features(self, record: WaveRecord) -> None:
        outputs = [output for output in record.outputs if not output.error]
        self.features["cache hits"] += _cached_tokens(record) > 1
        self.features["speculation"] += (drafted := bool(record.drafts) or any(each.drafts for each in outputs))
        self.drafted_under_load |= drafted and record.wave.width > 1
        self.features["preemption"] += record.preempted
        together = [each.prompt_tokens or 0 for each in outputs[: record.wave.width]]
        self.prompt_loads[max(together, default=0) if record.requests[-1].release_at else sum(together)] += 1

    def _count(self, checked: CheckedOutput) -> None:
        record, request, result, reference = checked.record, checked.request, checked.result, checked.reference
        if request.check != "reference" and record.wave.width == 1:
            self.problems_alone.setdefault((request.key, checked.streamed), []).append(result.problem)
        if isinstance(request.check, Grader) and checked.marks is not None:
            # A flip counts as a mismatch. Only a fall of the score is a finding.
            cell, alone = (
                self.cells[record.cell] if record.cell else CellEvidence(),
                self.checker.marks_alone.get(request.key, checked.marks),
            )
            cell.marks.add(record.wave, request.key, checked.marks, alone, request.check.tolerance)
            cell.marks.add_reply(checked.output, checked.marks)
            cell.add_check(result, record.wave)
            if not result.problem:
                if not checked.reply_change:
                    return
                result = checked.reply_change
        elif record.cell:
            self.cells[record.cell].add_check(result, record.wave)
            if reference and not (checked.streamed or self.plan.is_generated):
                self.cells[record.cell].add_variant(checked.output, reference, record.compare)
        if result.differing:
            reason = _reason_for(checked)
            reference = None if reason is Reason.INVALID_OUTPUT else reference
            lone = reason is Reason.NOT_REPEATABLE
            if lone and record.wave.width == 1 and _cached_tokens(record) != self.cached[request.key]:
                reason = Reason.CACHE_DEPENDENT
            damage, suspect = None, False
            if reference and reason is Reason.BATCH_DEPENDENT:
                neighbours = [self.references[each.key] for each in record.requests if each.key in self.references]
                damage = result.problem if "validity" in result.differing else None
                damage = damage or why_damaged(checked.output, reference, neighbours)
                suspect = looks_damaged(checked.output, reference)
            found = describe_mismatch(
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
            hit = bool(checked.output.cached_tokens)
            outputs = self._to_judge(checked) if reason in WITHIN_AN_ARM else None
            related = request.relation is not None and record.wave.gives_references and not checked.reference
            self.mismatches.append(
                FailedCheck(
                    found, result, request, record.wave, lone, damage, suspect, hit, outputs, related, record.preempted
                )
            )

    def _to_judge(self, checked: CheckedOutput) -> tuple[Output, Output] | None:
        """Where a sequence was fed back, that sequence is both."""
        request = checked.request
        if (
            request.follow_up
            and request.check != "reference"
            and (source := self.references.get(request.follow_up.source))
        ):
            return (source, source) if self.was_rescored or self.plan.references[0].judged else None
        if not (checked.reference and (self.was_rescored or request.judged or request.candidates)):
            return None
        return checked.reference, checked.output.model_copy(update={"event_times": None, "event_tokens": None})


def _verdict(found: Mismatch) -> str | None:
    return found.rescored.verdict if found.rescored else None


def _without_inputs(wave: Wave) -> object:
    """A record leaves a user's own prompt out. The outputs' hashes show that the inputs were the same."""
    requests = [(r.key, r.output_tokens, r.sampling, r.check, r.follow_up, r.release_at) for r in wave.requests]
    return replace(wave, requests=()), requests


def _reason_for(checked: CheckedOutput) -> Reason:
    if isinstance(rule := checked.request.check, Validator):
        return rule.reason
    if isinstance(rule, Grader):
        return Reason.INVALID_OUTPUT if checked.result.problem else Reason.BATCH_DEPENDENT
    if not checked.reference:
        # It broke a rule or a relation. A list is a batch.
        return Reason.INVALID_OUTPUT if checked.result.problem else Reason.BATCH_DEPENDENT
    if _is_proven_hit(checked.record) or (checked.record.cache == "Kept" and checked.record.wave.is_lone):
        return Reason.CACHE_DEPENDENT
    loaded = checked.record.wave.width > 1 and not _differs_before_release(checked)
    return Reason.BATCH_DEPENDENT if loaded else Reason.NOT_REPEATABLE


def _differs_before_release(checked: CheckedOutput) -> bool:
    """Whether it differed while all the others of its wave were still held back. A stream with gaps cannot tell."""
    token, output = checked.result.token, checked.output
    others = [each.release_at or 0 for each in checked.record.requests if each is not checked.request]
    return token is not None and token < min(others, default=0) and len(output.tokens or ()) == output.token_count


def _hit_only_itself(record: WaveRecord) -> bool:
    """Choices share their prompt, a request that was preempted finds its own blocks, and embeddings have no salt."""
    several = [each for each in record.outputs if each.other_choices or each.embeddings]
    others = (each for each in record.outputs if not (each.other_choices or each.embeddings))
    return bool(several or record.preemptions) and not any(each.cached_tokens for each in others)


def _is_proven_hit(record: WaveRecord) -> bool:
    """Any two prompts may share their start token."""
    return record.cache == "Hit" and _cached_tokens(record) > 1


def _cached_tokens(record: WaveRecord) -> int:
    return max([record.cache_hits or 0, *(each.cached_tokens or 0 for each in record.outputs if not each.error)])
