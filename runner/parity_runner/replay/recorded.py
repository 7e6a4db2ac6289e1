"""Reads what failed out of a bundle, once its hashes hold."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from parity_runner.analysis import Analysis
from parity_runner.analysis.findings.distance import findings_of_changed_references
from parity_runner.analysis.findings.rounding import is_drop_by_rounding
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import counted, listed
from parity_runner.bundle.reader import (
    Attempt,
    Unreadable,
    read,
    read_attempts,
    read_full_header,
    read_header,
    read_plan,
    require,
)
from parity_runner.bundle.store import Store
from parity_runner.engines import ENGINES
from parity_runner.formats import layout
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import AttemptClaim, Inputs
from parity_runner.formats.shrink import ShrinkResult
from parity_runner.formats.summary import Finding, Summary
from parity_runner.model.capabilities import CacheMode
from parity_runner.model.output import Output
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason, Verdict
from parity_runner.plan import WorkloadPlan
from parity_runner.replay.failing import FailingWave
from parity_runner.replay.history import add_history, chosen_from
from parity_runner.replay.rounding import rounding_verdict
from parity_runner.sealing.verify import analyse_intact, is_of_a_later_release


class RecordedFailures:
    def __init__(self, store: Store, only: str | None) -> None:
        checked, analysis = analyse_intact(store)
        if is_of_a_later_release(checked) and not checked.confirmed:
            # It may hold failures that this release does not see, and would call not reproduced.
            raise BadInput(f"{store.url}: is of a later release, and this one cannot confirm it; upgrade fleet-parity")
        self.spec = read_full_header(store).experiment.spec
        self.plan = read_plan(store, read_header(store))
        if only not in (None, *self.spec.arm_names):
            raise BadInput(f'--arm: the bundle has no arm "{only}"; use {listed(self.spec.arm_names, last="or")}')
        self.scope = f" of arm {only}" if only else ""
        self._store = store
        self._attempts = read_attempts(store, self.plan)
        self._workloads = {
            (attempt.claim.index, attempt.claim.attempt, name): evidence.plan.extended_by(evidence.chosen)
            for attempt in analysis.series.all_attempts()
            for name, evidence in attempt.workloads.items()
        }
        """By block, attempt and name, since each attempt may have chosen waves of its own."""
        self._drafted = {
            (attempt.arm, name)
            for attempt in analysis.series.all_attempts()
            for name, evidence in attempt.workloads.items()
            if evidence.features["speculation"]
        }
        self.summary: Summary = analysis.summary
        self._found: dict[object, FailingWave] = {}

        fails = [f for f in self.summary.findings if f.reason.verdict is Verdict.FAIL and only in (None, f.arm)]
        self._against_reference = [*findings_of_changed_references(analysis.series, analysis.distances)]
        allowed = {each: gate for each in fails if (gate := self._allowing_gate(each, analysis))}
        fails = [each for each in fails if each not in allowed]
        self._note_mismatches(analysis.mismatches, [each for each in fails if each not in self._against_reference])
        self._note_errors({each.arm for each in fails})
        self._note_drops(fails)
        names = [workload.name for workload in self.plan.workloads]
        every = sorted(self._found.values(), key=lambda each: (names.index(each.workload.name), each.number))
        self.failing = chosen_from(every)
        self._note_history()
        self.not_replayable = [
            f"{each.arm}, {each.reason}: {each.message}{why}"
            for each in fails
            if (why := self._why_no_wave(each, analysis.mismatches)) is not None
        ]
        self.degenerate = [
            f"{f.arm}, {f.reason}: {f.message}"
            for f in self.summary.findings
            if f.gating and f.reason is Reason.DEGENERATE_OUTPUT and only in (None, f.arm)
        ]
        self.notes = [*self._notes(allowed, len(every) - len(self.failing), analysis.mismatches, only)]

    def inputs(self, arm: str) -> Inputs:
        path = layout.inputs(self.spec.input_owner(arm))
        if any(each.candidates for each in self.plan.workloads) and self._store.get(path) is None:
            # To measure a distance, it took the baseline's.
            path = layout.inputs(self.spec.arm_names[0])
        inputs = require(self._store, path, Inputs)
        if lacking := [prompt.key for prompt in self.plan.prompts if prompt.key not in inputs.prompts]:
            raise Unreadable(f"{self._store.url}/{path}: lacks {listed(lacking)}; use the release that wrote it")
        return inputs

    def cache_mode(self, arm: str) -> CacheMode:
        modes = ENGINES[self.spec.server_for(arm).engine].cache_modes
        used = (each.provenance.prefix_cache for each in self._of(arm) if each.provenance)
        return next((mode for name in used for mode in modes if mode == name), modes[0])

    def claim(self, arm: str) -> AttemptClaim:
        return self._of(arm)[0].claim

    def other_sides(self, failing: list[FailingWave]) -> dict[tuple[str, str], Output]:
        """For differences between blocks, by the earlier side's arm and the request: its recorded reference."""
        sides = ((each.reference, each.request) for wave in failing if wave.against for each in wave.mismatches)
        wanted = {(side.arm, side.block, side.attempt, request) for side, request in sides if side}
        found: dict[tuple[str, str], Output] = {}
        for attempt in self._attempts if wanted else ():
            claim = attempt.claim
            for record in (each for each in attempt.waves() if each.role in ("before", "after")):
                for output in record.outputs:
                    if not output.error and (claim.arm, claim.index, claim.attempt, output.request) in wanted:
                        found.setdefault((claim.arm, output.request), output)
        return found

    def _notes(
        self, allowed: dict[Finding, str], left_out: int, mismatches: list[Mismatch], only: str | None
    ) -> Iterator[str]:
        """What the bundle found and a replay leaves out."""
        for reason, arm, gate in dict.fromkeys((each.reason, each.arm, gate) for each, gate in allowed.items()):
            yield f"{reason} of {arm} is left out, since gates.{gate} allows it."
        if left_out:
            yield f"The smallest failing waves of each reason stand for {left_out:,} more."
        unjudged = Counter(each.output.arm for each in mismatches if self._is_unjudged(each))
        for arm, count in unjudged.items():
            if only in (None, arm):
                doubtful = counted(count, "mismatch")
                yield f"{doubtful} of {arm} could not be judged, and only corrupted ones are replayed."

    def _note_history(self) -> None:
        """Real and generated traffic is sent once, so each wave has a past and a load of its own."""
        for attempt in self._attempts:
            place = attempt.claim.index, attempt.claim.attempt
            own = [each for each in self.failing if self._workloads.get((*place, each.workload.name)) is each.workload]
            if own := [
                each for each in own if each.workload.compares_whole_replies and not (each.against or each.record)
            ]:
                shrunk = read(self._store, f"{attempt.directory}/{layout.SHRINK}", ShrinkResult)
                add_history(
                    own, [each for each in self._found.values() if each.arm == attempt.claim.arm], attempt, shrunk
                )

    def _of(self, arm: str) -> list[Attempt]:
        return [each for each in self._attempts if each.claim.arm == arm]

    def _tolerance(self, workload: str | None) -> str | None:
        """The gate that lets an arm differ from itself in that workload."""
        if self.spec.gates.allow_rounding:
            return "allowRounding"
        is_distance = any(each.candidates for each in self.plan.workloads if each.name == workload)
        return "maxDistance" if is_distance and self.spec.gates.max_distance else None

    def _is_tolerable(self, mismatch: Mismatch) -> bool:
        return mismatch.reason in WITHIN_AN_ARM and self._tolerance(mismatch.workload) is not None

    def _is_unjudged(self, mismatch: Mismatch) -> bool:
        is_gated = self.spec.gates.allow_rounding and mismatch.reason in WITHIN_AN_ARM
        return is_gated and rounding_verdict(mismatch) == "Unjudged"

    def _allowing_gate(self, finding: Finding, analysis: Analysis) -> str | None:
        gates, arm = self.spec.gates, finding.arm or ""
        if finding.gating:
            return None
        if finding.reason is Reason.ARMS_DIFFER:
            if self.spec.arm(arm).expect == Reason.ARMS_DIFFER or (
                finding not in self._against_reference and any(self._counts(each, arm) for each in self.spec.arm_names)
            ):
                return None
            return "maxDistance" if gates.arms_agree is None else "armsAgree"
        if finding.reason is Reason.QUALITY_DROPPED:
            return "allowRounding" if is_drop_by_rounding(analysis.series, finding, analysis.mismatches) else None
        return self._tolerance(finding.workload) if finding.reason in WITHIN_AN_ARM else None

    def _why_no_wave(self, finding: Finding, mismatches: list[Mismatch]) -> str | None:
        """What to add to a finding that no failing wave stands for. None if one does."""
        again = "so run the experiment again"
        if finding.reason is Reason.TOO_FAR:
            return f". A distance is a mean over all sequences, {again}, or give both servers to `parity check`"
        if finding in self._against_reference:
            return f". Its other side is a bundle and no server, {again}"
        if self._tolerance(finding.workload) and finding.reason in (Reason.CORRUPTED, *WITHIN_AN_ARM):
            own = [each for each in mismatches if (each.output.arm, each.workload) == (finding.arm, finding.workload)]
            corrupted = [each for each in own if self._is_tolerable(each) and rounding_verdict(each) == "Corrupted"]
            in_waves = {each.request for each in corrupted if each.wave is not None}
            if not corrupted:
                return f". It was not scored as corrupted, and a replay could not tell it from rounding, {again}"
            if any(each.cell == finding.cell and each.request not in in_waves for each in corrupted):
                return f". It lies between two starts, and a replay scores only within one, {again}"
            return None
        return None if self._is_covered(finding) else ""

    def _counts(self, earlier: str, later: str) -> bool:
        return (earlier, later) in self.spec.agreeing_pairs or self.spec.arm(later).expect == Reason.ARMS_DIFFER

    def _is_covered(self, finding: Finding) -> bool:
        reason = Reason.BATCH_DEPENDENT if finding.reason is Reason.MORE_MISMATCHES else finding.reason
        return any(
            each.arm == finding.arm and reason in each.reasons and finding.workload in (None, each.workload.name)
            for each in self.failing
        )

    def _note_mismatches(self, mismatches: list[Mismatch], fails: list[Finding]) -> None:
        found = {(each.arm, each.workload, each.reason) for each in fails}
        for each in mismatches:
            arm, workload = each.output.arm, self._workloads[each.output.block, each.output.attempt, each.workload]
            if self._is_tolerable(each):
                # Under maxDistance alone, damage keeps the reason of its mismatch.
                reason = Reason.CORRUPTED if self.spec.gates.allow_rounding else each.reason
                failed = any((arm, each.workload, one) in found for one in (Reason.CORRUPTED, *WITHIN_AN_ARM))
                if failed and each.wave is not None and rounding_verdict(each) == "Corrupted":
                    self._failing(arm, workload, each.wave, reason).mismatches.append(each)
                continue
            if (arm, each.workload, each.reason) not in found:
                continue
            if each.wave is not None:
                self._failing(arm, workload, each.wave, each.reason).mismatches.append(each)
            elif (other := each.reference) and (other.arm == arm or self._counts(other.arm, arm)):
                number = workload.reference_waves[each.request]
                self._failing(arm, workload, number, each.reason, other.arm).mismatches.append(each)

    def _note_errors(self, arms: set[str | None]) -> None:
        for attempt in (each for each in self._attempts if each.claim.arm in arms):
            last = None
            for record in attempt.waves():
                workload, number = (
                    self._workloads.get((attempt.claim.index, attempt.claim.attempt, record.workload)),
                    record.number,
                )
                if workload is None or number is None or not 0 <= number < len(workload.waves):
                    continue
                last = (workload, number) if workload.compares_whole_replies else None
                if record.errors_explained_by == "Crashed":
                    self._failing(attempt.claim.arm, workload, number, Reason.SERVER_CRASHED)
                elif (errors := record.failures()) and not (record.unsettled and self.summary.error):
                    self._failing(attempt.claim.arm, workload, number, Reason.REQUEST_ERRORS).errors += errors
            if last and attempt.end and attempt.end.outcome == "Crashed":
                # It may have died only after its last reply.
                self._failing(attempt.claim.arm, *last, Reason.SERVER_CRASHED)

    def _note_drops(self, fails: list[Finding]) -> None:
        """A score that fell from the baseline's, and not under load, lies in no one wave."""
        dropped = {(each.arm, each.cell) for each in fails if each.reason is Reason.QUALITY_DROPPED}
        for cell in self.summary.cells:
            lost = {(flip.request, flip.mark) for flip in cell.flipped or () if flip.alone}
            if lost and (cell.arm, cell.id) in dropped:
                block = next(each for each in cell.per_block if any(flip.alone for flip in each.flipped or ()))
                workload = self._workloads[block.index, block.attempt, cell.workload]
                for number in _numbers_in(workload, cell.id):
                    self._failing(cell.arm, workload, number, Reason.QUALITY_DROPPED).lost = lost

    def _failing(
        self, arm: str, workload: WorkloadPlan, number: int, reason: Reason, against: str | None = None
    ) -> FailingWave:
        wave = workload.waves[number]
        key = (arm, against, replace(wave, requests=(), repeat=0), *(request.key for request in wave.requests))
        if key not in self._found:
            cells = (each for each in self.summary.cells if (each.arm, each.id) == (arm, wave.cell))
            reached = (each.timed_concurrency if wave.as_timed else each.achieved_concurrency for each in cells)
            self._found[key] = FailingWave(arm, workload, number, against, min(wave.width, next(reached, 0) or 0))
            self._found[key].drafted = (arm, workload.name) in self._drafted
            self._found[key].allows_rounding = not against and self._tolerance(workload.name) is not None
        self._found[key].reasons[reason] = None
        return self._found[key]


def _numbers_in(workload: WorkloadPlan, cell: str) -> Iterator[int]:
    return (number for number, wave in enumerate(workload.waves) if wave.cell == cell)
