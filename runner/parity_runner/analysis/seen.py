"""Takes one workload's waves of one attempt, and gives every output the check that its request names."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from parity_runner.analysis.compare import check, lacking
from parity_runner.analysis.tally import Tally
from parity_runner.output import Check, Output
from parity_runner.plan import WorkloadPlan
from parity_runner.records import WaveRecord
from parity_runner.verdict import Reason
from parity_runner.workloads.waves import Grader, Request, Validator, Wave


@dataclass(frozen=True)
class Mismatch:
    request: str
    cell: str | None
    blame: Reason
    streamed: bool
    check: Check


@dataclass(frozen=True)
class Failure:
    request: str
    cell: str | None
    error: str


@dataclass
class Seen:
    plan: WorkloadPlan
    numbers: set[int] = field(default_factory=set)
    """The planned waves that were recorded."""
    references: dict[str, Output] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    missing: Counter[str] = field(default_factory=Counter)
    cache_hits: int = 0
    """Waves with a hit that was not wanted."""
    cache_unknown: int = 0
    """Waves for which nothing shows that there was no hit."""
    cells: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    marks_alone: dict[str, dict[str, bool]] = field(default_factory=dict)
    _waiting: list[tuple[Wave, Reason, Output]] = field(default_factory=list)

    def add(self, record: WaveRecord, cache_is_off: bool) -> None:
        self.failures += (Failure(output.request, record.cell, output.error or "") for output in record.failures())
        if record.number is None or not 0 <= record.number < len(self.plan.waves):
            return
        self.numbers.add(record.number)
        wave = self.plan.waves[record.number]
        if wave.role in ("warmup", "setup"):
            return
        if wave.cell:
            self.cells[wave.cell].add_wave(wave, record)
        answered = [output for output in record.outputs if not output.error]
        blame = self._weigh_cache(wave, record, answered, cache_is_off)
        requests = {request.key: request for request in wave.requests}
        for output in answered:
            if request := requests.get(output.request):
                self._take(wave, blame, request, output)

    def finish(self) -> None:
        """Check the outputs whose first reference failed against their second."""
        for wave, blame, output in self._waiting:
            if output.request in self.references:
                self._hold_against_reference(wave, blame, output)
        self._waiting.clear()

    @property
    def whole(self) -> bool:
        return len(self.numbers) == len(self.plan.waves)

    @property
    def unstable(self) -> set[str]:
        """The requests that differed from themselves when they ran alone."""
        return {mismatch.request for mismatch in self.mismatches if mismatch.blame is Reason.NOT_REPEATABLE}

    def _weigh_cache(self, wave: Wave, record: WaveRecord, answered: list[Output], cache_is_off: bool) -> Reason:
        """Notes what the cache did, and gives the reason that a mismatch in this wave would have."""
        hit = max([record.cache_hits or 0, *(output.cached_tokens or 0 for output in answered)])
        if wave.cache == "Hit":
            # Any two prompts may share their start token.
            if hit > 1:
                return Reason.CACHE_DEPENDENT
            self.missing["cache hit"] += len(answered)
        elif wave.cache == "Isolated" and self.plan.needs_isolation:
            if hit:
                self.cache_hits += 1
            elif not (cache_is_off or record.cache_reset or record.cache_hits == 0):
                self.cache_unknown += any(output.cached_tokens is None for output in answered)
        return Reason.BATCH_DEPENDENT if wave.width > 1 else Reason.NOT_REPEATABLE

    def _take(self, wave: Wave, blame: Reason, request: Request, output: Output) -> None:
        if isinstance(request.check, Validator):
            result = request.check.check(output, self.references.get(request.sequel.source) if request.sequel else None)
            self.missing.update(() if result.compared else ["scores to compare"])
            self._count(wave, request.check.reason, output, result)
        elif isinstance(request.check, Grader):
            self._grade(wave, request.check, output)
        elif request.check == "reference":
            self.missing.update(lacking(output, self.plan.compare, streamed=wave.streamed, timed=wave.as_timed))
            if output.request in self.references:
                self._hold_against_reference(wave, blame, output)
            elif wave.role in ("before", "after") and not wave.streamed:
                self.references[output.request] = output
            else:
                self._waiting.append((wave, blame, output))

    def _hold_against_reference(self, wave: Wave, blame: Reason, output: Output) -> None:
        reference = self.references[output.request]
        result = check(reference, output, self.plan.compare, streamed=wave.streamed, timed=wave.as_timed)
        if wave.cell and not wave.streamed:
            self.cells[wave.cell].add_variant(output, reference, self.plan.compare)
        self._count(wave, blame, output, result)

    def _count(self, wave: Wave, blame: Reason, output: Output, result: Check) -> None:
        if wave.cell:
            self.cells[wave.cell].add_check(result, wave)
        if result.differing:
            self.mismatches.append(Mismatch(output.request, wave.cell, blame, wave.streamed, result))

    def _grade(self, wave: Wave, grader: Grader, output: Output) -> None:
        """A flip is counted as a mismatch. Only a fall of the score is a finding."""
        marks, tally = grader.marks(output), self.cells[wave.cell or ""]
        if wave.width == 1:
            self.marks_alone.setdefault(output.request, marks)
        alone = self.marks_alone.get(output.request)
        tally.marks.add(wave, output.request, marks, alone or marks, grader.tolerance)
        if alone and wave.width > 1:
            tally.add_check(Check(("marks",), ("marks",) if marks != alone else ()), wave)
