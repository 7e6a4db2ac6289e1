"""Takes one workload's waves of one attempt, and gives every output the check that its request names."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from parity_runner.analysis.compare import compare_outputs, missing_evidence
from parity_runner.analysis.evidence.cell import CellEvidence
from parity_runner.analysis.forensics import ObservedOutput, describe_mismatch
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import AttemptClaim, WaveRecord
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Grader, Request, Validator, Wave
from parity_runner.plan import WorkloadPlan

_UNTIMED = [name for name in Output.model_fields if name not in ("sent", "ended", "event_times")]


@dataclass(frozen=True)
class Differing:
    mismatch: Mismatch
    check: CheckResult


@dataclass(frozen=True)
class _Answer:
    """An output, with what is needed to hold it against its reference."""

    wave: Wave
    record: WaveRecord
    slot: int
    request: Request
    blame: Reason

    @property
    def output(self) -> Output:
        return self.record.outputs[self.slot]


@dataclass(frozen=True)
class Failure:
    request: str
    cell: str | None
    error: str


@dataclass
class WorkloadEvidence:
    plan: WorkloadPlan
    claim: AttemptClaim
    known: dict[str, Output] = field(default_factory=dict)
    """References of other attempts."""
    numbers: set[int] = field(default_factory=set)
    """The planned waves that were recorded."""
    references: dict[str, Output] = field(default_factory=dict)
    mismatches: list[Differing] = field(default_factory=list)
    reruns: dict[tuple[str | None, str], list[Output]] = field(default_factory=dict)
    """By cell and request. Those that ran alone have no cell."""
    failures: list[Failure] = field(default_factory=list)
    missing: Counter[str] = field(default_factory=Counter)
    cache_hits: int = 0
    """Waves with a hit that was not wanted."""
    cache_unknown: int = 0
    """Waves for which nothing shows that there was no hit."""
    cells: dict[str, CellEvidence] = field(default_factory=lambda: defaultdict(CellEvidence))
    marks_alone: dict[str, dict[str, bool]] = field(default_factory=dict)
    _waiting: list[_Answer] = field(default_factory=list)

    def add_rerun(self, record: WaveRecord) -> None:
        for output in record.outputs:
            self.reruns.setdefault((record.cell, output.request), []).append(output)

    def add(self, record: WaveRecord, cache_is_off: bool) -> None:
        self.failures += (Failure(output.request, record.cell, output.error or "") for output in record.failures())
        if record.number is None or not 0 <= record.number < len(self.plan.waves):
            return
        wave = self.plan.waves[record.number]
        # Only a sequel is ever left unsent. A record that lacks any other output leaves its attempt incomplete.
        if len(record.outputs) >= sum(not request.follow_up for request in wave.requests):
            self.numbers.add(record.number)
        if wave.role in ("warmup", "setup"):
            return
        if wave.cell:
            self.cells[wave.cell].add_wave(wave, record)
        answered = [output for output in record.outputs if not output.error]
        blame = self._weigh_cache(wave, record, answered, cache_is_off)
        requests = {request.key: request for request in wave.requests}
        for slot, output in enumerate(record.outputs):
            if not output.error and (request := requests.get(output.request)):
                self._take(_Answer(wave, record, slot, request, blame))

    def finish(self) -> None:
        """Check the outputs whose first reference failed against their second."""
        for answer in self._waiting:
            if answer.request.key in self.references:
                self._hold_against_reference(answer)
        self._waiting.clear()
        self.reruns = {(cell, request): outputs for (cell, request), outputs in self.reruns.items() if cell is None}

    def blamed(self) -> Iterator[tuple[Differing, bool]]:
        """Each mismatch, and whether it also differs alone: the batch or the cache cannot be blamed for that."""
        unstable, streams_differ = self.unstable, any(each.streamed for each in self._differing_alone())
        for each in self.mismatches:
            found = each.mismatch
            also_alone = found.request in unstable or (found.streamed and streams_differ)
            yield each, also_alone and found.reason in (Reason.BATCH_DEPENDENT, Reason.CACHE_DEPENDENT)

    def accounts(self) -> Iterator[Mismatch]:
        for each, also_alone in self.blamed():
            yield each.mismatch.model_copy(update={"reason": Reason.NOT_REPEATABLE}) if also_alone else each.mismatch

    @property
    def whole(self) -> bool:
        return len(self.numbers) == len(self.plan.waves)

    @property
    def unstable(self) -> set[str]:
        """The requests that differed from themselves when they ran alone."""
        return {each.request for each in self._differing_alone()}

    def _differing_alone(self) -> Iterator[Mismatch]:
        return (each.mismatch for each in self.mismatches if each.mismatch.reason is Reason.NOT_REPEATABLE)

    def _weigh_cache(self, wave: Wave, record: WaveRecord, answered: list[Output], cache_is_off: bool) -> Reason:
        """Notes what the cache did, and gives the reason that a mismatch in this wave would have."""
        hit = max([record.cache_hits or 0, *(output.cached_tokens or 0 for output in answered)])
        if wave.cache == "Hit":
            # Any two prompts may share their start token.
            if hit > 1:
                return Reason.CACHE_DEPENDENT
            self.missing["cache hit"] += len(answered)
        elif wave.cache == "Isolated" and any(each.input.needs_cache_isolation for each in wave.requests):
            if hit:
                self.cache_hits += 1
            elif not (cache_is_off or record.cache_reset or record.cache_hits == 0):
                self.cache_unknown += any(output.cached_tokens is None for output in answered)
        return Reason.BATCH_DEPENDENT if wave.width > 1 else Reason.NOT_REPEATABLE

    def _take(self, answer: _Answer) -> None:
        wave, request, output = answer.wave, answer.request, answer.output
        if isinstance(request.check, Validator):
            result = request.check.check(
                output, self.references.get(request.follow_up.source) if request.follow_up else None
            )
            self.missing.update(() if result.compared else ["scores to compare"])
            self._count(replace(answer, blame=request.check.reason), None, result)
        elif isinstance(request.check, Grader):
            self._grade(wave, request.check, output)
        elif request.check == "reference":
            self.missing.update(
                missing_evidence(output, self.plan.compare, streamed=wave.streamed, timed=wave.as_timed)
            )
            if output.request in self.references:
                self._hold_against_reference(answer)
            elif wave.role in ("before", "after") and not wave.streamed:
                self.references[output.request] = self._shared(output)
            else:
                self._waiting.append(answer)

    def _shared(self, output: Output) -> Output:
        """References are kept to the end, and most blocks have the same ones. Their times are not read."""
        known = self.known.setdefault(output.request, output)
        return known if all(getattr(known, name) == getattr(output, name) for name in _UNTIMED) else output

    def _hold_against_reference(self, answer: _Answer) -> None:
        wave, output = answer.wave, answer.output
        reference = self.references[output.request]
        result = compare_outputs(reference, output, self.plan.compare, streamed=wave.streamed, timed=wave.as_timed)
        if wave.cell and not wave.streamed:
            self.cells[wave.cell].add_variant(output, reference, self.plan.compare)
        self._count(answer, reference, result)

    def _count(self, answer: _Answer, reference: Output | None, result: CheckResult) -> None:
        wave, key = answer.wave, answer.request.key
        if wave.cell:
            self.cells[wave.cell].add_check(result, wave)
        if result.differing:
            found = describe_mismatch(
                ObservedOutput(self.claim, reference, self.reruns.get((None, key), ())) if reference else None,
                ObservedOutput(self.claim, answer.output, self.reruns.get((wave.cell, key), ())),
                result,
                greedy=not answer.request.sampling.temperature,
                company=answer.record.outputs,
                reason=answer.blame,
                workload=self.plan.name,
                cell=wave.cell,
                wave=answer.record.number,
                slot=answer.slot,
                streamed=wave.streamed,
            )
            self.mismatches.append(Differing(found, result))

    def _grade(self, wave: Wave, grader: Grader, output: Output) -> None:
        """A flip is counted as a mismatch. Only a fall of the score is a finding."""
        marks, tally = grader.marks(output), self.cells[wave.cell or ""]
        if wave.width == 1:
            self.marks_alone.setdefault(output.request, marks)
        alone = self.marks_alone.get(output.request)
        tally.marks.add(wave, output.request, marks, alone or marks, grader.tolerance)
        if alone and wave.width > 1:
            tally.add_check(CheckResult(("marks",), ("marks",) if marks != alone else ()), wave)
