"""What a finding's controls say of its cause. A cell's name suggests one, which is wrong if a control fails too."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.base.wording import counted, listed
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Cell

_SUSPECTS = {
    Reason.BATCH_DEPENDENT: "the load",
    Reason.CACHE_DEPENDENT: "the cache",
    Reason.PREFILL_DECODE_DIFFER: "the prefill",
}


class Controls:
    """All that one arm's attempts show beside any one finding."""

    def __init__(self, attempts: Sequence[AttemptEvidence]) -> None:
        self._every = [evidence for attempt in attempts for evidence in attempt.workloads.values()]

    def remark(self, found: Sequence[FailedCheck]) -> str | None:
        """On the failed checks of one cell and reason."""
        first = found[0].mismatch
        own = [evidence for evidence in self._every if evidence.plan.name == first.workload]
        if first.reason is Reason.INVALID_OUTPUT:
            return _of_invalid_replies(found, own)
        if first.reason is Reason.NOT_REPEATABLE and own[0].plan.is_generated and any(e.cache_unknown for e in own):
            return "the prefix cache could not be kept out of it, and may be the cause"
        if first.reason in _SUSPECTS and not found[0].alone and any(evidence.unstable for evidence in own):
            return f"lone outputs differed from each other too, so {_SUSPECTS[first.reason]} may not be the cause"
        if first.reason is not Reason.BATCH_DEPENDENT:
            return None
        if own[0].plan.is_generated:
            return _of_a_generated_load(found)
        cell = next((each for each in own[0].plan.cells if each.id == first.cell), None)
        if cell is None:
            return None
        return self._of_a_suspect(suspect, own) if (suspect := _suspect(cell)) else _of_a_plain_batch(found, own)

    def _of_a_suspect(self, suspect: str, own: Sequence[WorkloadEvidence]) -> str | None:
        """Whether outputs differed without what the cell adds to a plain batch."""
        on_grid = _by_grid(own)
        if on_grid.get(True) and on_grid.get(False):
            return "outputs differed on the grid and off it alike, so the split point is not the cause"
        if on_grid.get(True):
            return "outputs differed on the grid, so a split off it is not the cause"
        if any(_intruder_missed(evidence, each) for evidence in own for each in evidence.mismatches):
            return "the target also differed where the intruder came too late, so nothing shows that it is the cause"
        if plain := self._differing_plain_cell:
            return f"a plain batch differed too ({plain}), so nothing shows that {suspect} is the cause"
        if True in on_grid:
            return "outputs differed only off the grid, which points to the split point"
        return "no neighbour was on the grid, so nothing shows that the split point is the cause" if on_grid else None

    @cached_property
    def _differing_plain_cell(self) -> str | None:
        for evidence in self._every:
            differing = _batch_dependent_cells(evidence)
            for cell in evidence.plan.cells:
                # A binary route may be another model's.
                if cell.id in differing and not _suspect(cell) and "bytes" not in evidence.plan.compare:
                    return cell.id
        return None


def _of_a_generated_load(found: Sequence[FailedCheck]) -> str | None:
    if all(each.breaks_relation for each in found):
        return "the batch was its own list"
    if all(any(request.timing.hangs_up for request in each.wave.requests) for each in found):
        return "requests were cancelled and retried beside it"
    if all(each.preempted for each in found):
        return "the server preempted requests in each such wave"
    is_cached = all(each.wave.cache != "Isolated" and all(r.check for r in each.wave.requests) for each in found)
    return "its wave shared the prefix cache" if is_cached else None


def _of_a_plain_batch(found: Sequence[FailedCheck], own: Sequence[WorkloadEvidence]) -> str | None:
    tallies = (evidence.cells.get(found[0].mismatch.cell or "") for evidence in own)
    if {tally.concurrency for tally in tallies if tally} == {1}:
        return "no batch was seen to form, so the order of the requests or the prefix cache may be the cause"
    # A hit that the lone requests had too is not what sets these apart.
    if all(each.had_cache_hit for each in found) and not any(+evidence.cached for evidence in own):
        return "each had a prefix cache hit that its reference did not, so the cache may be the cause"
    return None


def _suspect(cell: Cell) -> str | None:
    """What it adds to a plain batch."""
    if "onGrid" in cell.params:
        return "the split point"
    if cell.waves[0].requests[-1].release_at:
        return "the intruder"
    first = cell.waves[0]
    return "the shared prefix" if first.cache == "Shared" and first.requests[0].check == "reference" else None


def _batch_dependent_cells(evidence: WorkloadEvidence) -> set[str | None]:
    return {each.cell for each in evidence.attributed_mismatches() if each.reason is Reason.BATCH_DEPENDENT}


def _by_grid(own: Sequence[WorkloadEvidence]) -> dict[bool, bool]:
    """Whether outputs differed on the grid, and off it, as far as any were checked there."""
    differed: dict[bool, bool] = {}
    for evidence in own:
        for cell in evidence.plan.cells:
            if "onGrid" in cell.params and (tally := evidence.cells.get(cell.id)) and tally.outputs:
                side = bool(cell.params["onGrid"])
                differed[side] = differed.get(side, False) or bool(tally.mismatches)
    return differed


def _intruder_missed(evidence: WorkloadEvidence, failed: FailedCheck) -> bool:
    tally = evidence.cells.get(failed.mismatch.cell or "")
    return tally is not None and tally.landings.get(failed.wave.repeat, 0) is None


def _of_invalid_replies(found: Sequence[FailedCheck], own: Sequence[WorkloadEvidence]) -> str:
    if all(each.wave.width == 1 for each in found):
        return "it ran alone, so the load is not the cause"
    under_load: dict[tuple[str, bool], set[str]] = {}
    for each in found:
        manner = (each.request.key, each.wave.streamed or each.request.streamed)
        under_load.setdefault(manner, set()).add(_fault(each.check.problem or ""))
    same, other, valid = "failed the same way", "failed in another way", "passed"
    outcomes: Counter[str] = Counter()
    for manner, faults in under_load.items():
        # A graded item runs alone only unstreamed.
        tries = _problems_alone(own, manner) or _problems_alone(own, (manner[0], not manner[1]))
        alone = {_fault(problem) for problem in tries if problem}
        outcomes.update([same if faults <= alone else other if alone else valid] if tries else [])
    if not outcomes:
        return "none was sent alone, so it is not known whether the load is the cause"
    if same in outcomes:
        cause = "the load is not the cause" if len(outcomes) == 1 else "the load is not the only cause"
    else:
        cause = "it is not known whether the load is the cause" if other in outcomes else "the load may be the cause"
    tallies = listed(f"{counted(outcomes[each], 'request')} {each}" for each in (same, other, valid) if outcomes[each])
    return f"sent alone, {tallies}, so {cause}"


def _problems_alone(own: Sequence[WorkloadEvidence], manner: tuple[str, bool]) -> list[str | None]:
    return [problem for evidence in own for problem in evidence.problems_alone.get(manner, ())]


def _fault(problem: str) -> str:
    """Details follow a colon, and numbers vary."""
    return re.sub(r"[\d,]+", "", problem.partition(":")[0])
