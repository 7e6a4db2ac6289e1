"""Compares each try of a wave with what the bundle recorded. "Not reproduced" is said only on evidence."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.analysis.findings.sufficiency import shortfalls
from parity_runner.base.wording import counted, listed, shortened
from parity_runner.engines.config import EngineConfig
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import WaveRecord
from parity_runner.formats.replay import Replay, ReplayOutcome, WaveResult
from parity_runner.model.output import Output
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason
from parity_runner.replay.failing import FailingWave
from parity_runner.replay.recorded import RecordedFailures
from parity_runner.replay.rounding import rounding_verdict
from parity_runner.replay.server import ServerDied

CACHE_HIT = "prefix cache hit"
_UNJUDGED = "differed, and could not be told from rounding"


@dataclass(frozen=True)
class _Recurrence:
    example: str
    as_recorded: bool
    """It is the very failure that the bundle has, and not only one of its kind."""


@dataclass
class WaveTries:
    failing: FailingWave
    unproven: Collection[Reason]
    """What the bundle itself left unproven for this arm."""
    against: str | None = None
    count: int = 0
    reproduced: int = 0
    same: int = 0
    rounded: int = 0
    concurrency: int = 0
    example: str | None = None
    doubts: dict[str, None] = field(default_factory=dict)
    shown: set[str] = field(default_factory=set)
    """What any try was shown to have."""

    @property
    def fell_short(self) -> bool:
        return not self.reproduced and self.failing.concurrency > max(1, self.concurrency)

    @property
    def lacks(self) -> set[str]:
        """What the bundle's wave had, and no try has."""
        return set() if self.reproduced else _conditions(self.failing.record) - self.shown

    def note_conditions(self, record: WaveRecord) -> None:
        self.shown |= _conditions(record)

    def add(self, evidence: WorkloadEvidence, record: WaveRecord, config: EngineConfig) -> None:
        """`evidence` has taken the references, the prerequisites and the wave's `record`."""
        self.count += 1
        self.note_concurrency(evidence)
        self.note_conditions(record)
        differing = [each for each in evidence.mismatches if each.mismatch.wave == self.failing.number]
        only_rounded = False
        if self.failing.allows_rounding:
            only_rounded = {rounding_verdict(each.mismatch) for each in differing} == {"Rounding"}
            self.rounded += only_rounded
            differing = [each for each in differing if self._is_beyond_rounding(each.mismatch)]
        recurrence = self._mismatch_again(differing, evidence) or self._error_again(record)
        if not (recurrence or only_rounded):
            recurrence = self._drop_again(evidence)
        if recurrence:
            self._hit(recurrence)
            return
        self._note_doubts(evidence, record, config)
        if differing:
            self.doubts["its outputs differed, which is not the recorded failure"] = None

    def add_death(self, death: ServerDied) -> None:
        self.count += 1
        if Reason.SERVER_CRASHED in self.failing.reasons:
            self._hit(_Recurrence(str(death), as_recorded=death.number == self.failing.number))
        else:
            self.doubts[f"{death}, which is not the recorded failure"] = None

    def note_concurrency(self, evidence: WorkloadEvidence) -> None:
        if tally := evidence.cells.get(self.failing.wave.cell or ""):
            self.concurrency = max(self.concurrency, tally.concurrency or 0)

    def result(self) -> WaveResult:
        doubts = [*self.doubts] if self.count else [*self.doubts, "it was not sent"]
        if self.count and self.fell_short and not doubts:
            reached = f"a concurrency of {self.concurrency}" if self.concurrency else "no concurrency that was seen"
            doubts.append(f"the load reached {reached}, and {self.failing.concurrency} in the bundle")
        if self.lacks and not doubts:
            doubts.append(f"there was no {listed(sorted(self.lacks), last='or')}, unlike in the bundle")
        if not (self.reproduced or doubts) and self.failing.is_too_rare:
            doubts.append("it failed too rarely for these tries to rule it out; run the experiment again")
        return WaveResult(
            arm=self.failing.arm,
            workload=self.failing.workload.name,
            wave=self.failing.number,
            label=self.failing.label,
            reasons=[*self.failing.reasons],
            against=self.against,
            tries=self.count,
            reproduced=self.reproduced,
            same_as_recorded=self.same,
            only_rounded=self.rounded,
            example=self.example,
            doubts=doubts,
        )

    def _is_beyond_rounding(self, mismatch: Mismatch) -> bool:
        """One that cannot be judged is evidence of neither."""
        if mismatch.reason not in WITHIN_AN_ARM:
            return True
        if (verdict := rounding_verdict(mismatch)) == "Unjudged" and not any(_UNJUDGED in each for each in self.doubts):
            cause = mismatch.rescored.cause if mismatch.rescored else "it cannot be scored"
            self.doubts[f"{mismatch.request} {_UNJUDGED}: {cause}"] = None
        return verdict == "Corrupted"

    def _mismatch_again(self, differing: Sequence[FailedCheck], evidence: WorkloadEvidence) -> _Recurrence | None:
        if not (differing and self.failing.mismatches):
            return None
        recorded = set(map(_divergence, self.failing.mismatches))
        as_recorded = any(_divergence(each.mismatch) in recorded for each in differing)
        may_be_the_cache = evidence.cache_hits and Reason.CACHE_NOT_ISOLATED not in self.unproven
        if may_be_the_cache and not as_recorded:
            return None
        check, mismatch = differing[0].check, differing[0].mismatch
        cause = check.problem or (mismatch.rescored and mismatch.rescored.cause) or f"differs from {check.place} on"
        return _Recurrence(f"{mismatch.request}: {cause}", as_recorded)

    def _error_again(self, record: WaveRecord) -> _Recurrence | None:
        kinds = set(map(_kind, self.failing.errors))
        if not (errors := [each for each in record.failures() if _kind(each) in kinds]):
            return None
        recorded = {(each.request, each.error) for each in self.failing.errors}
        as_recorded = any((each.request, each.error) in recorded for each in errors)
        return _Recurrence(f"{errors[0].request}: {errors[0].error}", as_recorded)

    def _drop_again(self, evidence: WorkloadEvidence) -> _Recurrence | None:
        tally = evidence.cells.get(self.failing.wave.cell or "")
        if not (Reason.QUALITY_DROPPED in self.failing.reasons and tally and (drops := tally.marks.drops())):
            return None
        lost = {(each.request, each.mark) for each in tally.marks.flips if each.alone}
        example = listed(f"{mark} fell by {loss}" for mark, loss in drops.items())
        return _Recurrence(example, as_recorded=bool(lost & self.failing.lost))

    def _hit(self, recurrence: _Recurrence) -> None:
        self.reproduced += 1
        self.same += recurrence.as_recorded
        self.example = self.example or shortened(recurrence.example, 300)

    def _note_doubts(self, evidence: WorkloadEvidence, record: WaveRecord, config: EngineConfig) -> None:
        failing, doubts = self.failing, []
        if evidence.failures:
            doubts.append(f"a request failed in another way: {shortened(evidence.failures[0].error, 200)}")
        if len(record.outputs) < len(failing.sent) or set(record.refused) - set((failing.record or record).refused):
            doubts.append("a request was refused, or could not be built from the output before it")

        compared = bool(failing.mismatches or failing.lost)
        is_reference = failing.workload.compares_whole_replies and failing.wave.role == "before"
        needed = failing.sent[0].sources if is_reference else [r.key for r in failing.sent if r.check == "reference"]
        if compared and not evidence.references.keys() >= {*needed}:
            doubts.append("a reference could not be taken")
        if failing.drafted and config.speculates and not evidence.features["speculation"]:
            doubts.append(f"{Reason.NOT_EXERCISED}: speculation is on and drafted nothing, unlike in the bundle")
        excused = self._excused(evidence)
        for each in shortfalls(evidence.plan, [evidence], config):
            # A wave that only failed to be answered needs no more than sound answers.
            if each.gating and each.reason not in excused and (compared or each.reason is Reason.DEGENERATE_OUTPUT):
                doubts.append(f"{each.reason}: {each.message}")
        self.doubts.update(dict.fromkeys(doubts))

    def _excused(self, evidence: WorkloadEvidence) -> set[Reason]:
        """The shortfalls in spite of which the bundle found its fault. A cache hit that it did not have is none."""
        record = self.failing.record
        had_hits = record is not None and any(each.cached_tokens for each in record.outputs)
        excusable = {Reason.NOT_EXERCISED}
        if had_hits or not evidence.cache_hits:
            excusable.add(Reason.CACHE_NOT_ISOLATED)
        return excusable.intersection(self.unproven)


def _conditions(record: WaveRecord | None) -> set[str]:
    """What may have made a wave fail, as far as the server reported it."""
    if not (record and any(each.check for each in record.requests)):
        return set()
    hit = record.cache == "Kept" and any(each.cached_tokens for each in record.outputs)
    preempted = record.preemptions or any(each.preemptions for each in record.outputs)
    return {name for name, happened in ((CACHE_HIT, hit), ("preemption", preempted)) if happened}


def _divergence(mismatch: Mismatch) -> tuple[object, ...]:
    """The token's index is left out, since it may have come from a rerun, which a replay does not make."""
    token_id = mismatch.output.token_id if "tokens" in mismatch.differing else None
    where = (mismatch.character, mismatch.byte, mismatch.problem, token_id)
    scores = mismatch.first_logprob if mismatch.kind == "LogprobsOnly" else None
    return mismatch.request, *where, mismatch.output.continuation, scores


def _kind(failed: Output) -> tuple[int | None, str]:
    """Details follow a colon, and numbers vary."""
    return failed.status, re.sub(r"\d+", "", (failed.error or "").partition(":")[0])


def conclude(recorded: RecordedFailures, waves: list[WaveResult], error: str | None, notes: list[str]) -> Replay:
    tries, reproduced = sum(each.tries for each in waves), sum(each.reproduced for each in waves)
    total, doubtful = counted(len(waves), "failing wave"), sum(bool(each.doubts) for each in waves)
    outcome: ReplayOutcome
    if reproduced:
        again, same = sum(bool(each.reproduced) for each in waves), sum(each.same_as_recorded for each in waves)
        outcome = "Reproduced"
        statement = f"{again} of {total} failed again, in {reproduced} of {tries} tries; {same} just as recorded."
    elif error:
        outcome, statement = "CouldNotRun", f"The replay ended after {tries} tries."
    elif doubtful:
        outcome, statement = (
            "Inconclusive",
            f"Nothing reproduced, but {doubtful} of {total} could not be tested properly.",
        )
    elif recorded.not_replayable:
        failures = counted(len(recorded.not_replayable), "failure")
        outcome, statement = "Inconclusive", f"Nothing reproduced, but no wave can replay {failures} of the bundle."
    elif waves:
        outcome, statement = "NotReproduced", f"0 of {total} failed again, in 0 of {tries} tries."
    elif recorded.degenerate:
        outcome = "Inconclusive"
        statement = f"The bundle holds no failure{recorded.scope}, and could not have: {recorded.degenerate[0]}."
    else:
        outcome = "NothingToReplay"
        statement = f"The bundle holds no failure{recorded.scope}. Its verdict is {recorded.summary.verdict}."
    return Replay(
        outcome=outcome,
        statement=statement,
        tries=tries,
        reproduced=reproduced,
        waves=waves,
        not_replayable=recorded.not_replayable,
        notes=[*recorded.notes, *notes],
        error=error,
    )
