"""Inconclusive findings about the measurements: ways in which equal outputs could mean nothing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.evidence.workload import CACHE_HIT, WorkloadEvidence
from parity_runner.base.wording import counted, listed
from parity_runner.evidence_kinds import kinds_in
from parity_runner.evidence_kinds.kind import MIN_DISTINCT_VALUES
from parity_runner.formats.summary import CellResult, Finding
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason
from parity_runner.plan import WorkloadPlan

_TOKEN_LIKE = re.compile(r"\w{1,4}|\S")


def findings_of_weak_evidence(series: Series, cells: Sequence[CellResult]) -> Iterator[Finding]:
    for arm in series.spec.arm_names:
        attempts = series.of(arm)
        for workload in series.plan.workloads:
            every = [attempt.workloads[workload.name] for attempt in attempts]
            own_cells = [cell for cell in cells if (cell.arm, cell.workload) == (arm, workload.name)]
            inconclusive = {
                Reason.MISSING_EVIDENCE: _missing(workload, every),
                Reason.CACHE_NOT_ISOLATED: _cache(every),
            }
            # An arm that never got through a block is Incomplete or crashed, and that says enough.
            if any(attempt.complete and attempt.workloads[workload.name].numbers for attempt in attempts):
                inconclusive[Reason.CONCURRENCY_NOT_REACHED] = _concurrency(own_cells)
                inconclusive[Reason.DEGENERATE_OUTPUT] = (
                    _degenerate(workload, every) or _never_sampled(workload, every) or _cannot_fall(every)
                )
                if not (inconclusive[Reason.MISSING_EVIDENCE] or any(evidence.failures for evidence in every)):
                    inconclusive[Reason.MISSING_EVIDENCE] = _unchecked(
                        own_cells, several_arms=len(series.spec.arms) > 1
                    )
            for reason, message in inconclusive.items():
                if message:
                    yield Finding(reason=reason, arm=arm, workload=workload.name, message=message)


def _missing(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    missing: Counter[str] = sum((evidence.missing for evidence in every), Counter())
    if misses := missing.pop(CACHE_HIT, 0):
        return (
            f"the server showed no cache hit for {counted(misses, 'request')}; switch the server's prefix cache on, "
            "make it report hits, and cache at least one of its blocks"
        )
    if missing:
        gaps = "; ".join(f"no {kind} in {counted(count, 'output')}" for kind, count in missing.items())
        return f"the server returned {gaps}; make it return them, or take them out of compare"
    references = _references(every)
    return next(filter(None, (kind.why_empty(references) for kind in kinds_in(workload.compare))), None)


def _references(every: Sequence[WorkloadEvidence]) -> list[Output]:
    return [output for evidence in every for output in evidence.references.values()]


def _unchecked(cells: Sequence[CellResult], *, several_arms: bool) -> str | None:
    """Whatever the cause, a cell that ran and checked nothing is no evidence."""
    if all(cell.scores and not cell.outputs.checks for cell in cells) and not several_arms:
        return "its scores were compared with nothing; add a concurrency above 1, or a second arm"
    # Lone scores are what the others are compared with, and a late release is a matter of concurrency.
    idle = [cell.id for cell in cells if not (cell.outputs.checks or cell.scores or _never_landed(cell))]
    if idle:
        return f"no output of {listed(idle)} could be compared; add text or logprobs to compare"
    return None


def _never_landed(cell: CellResult) -> bool:
    return set(cell.landed_at or ()) == {None}


def _cache(every: Sequence[WorkloadEvidence]) -> str | None:
    fix = "switch the server's prefix cache off, or choose another server.prefixCache"
    if hits := sum(evidence.cache_hits for evidence in every):
        return f"the engine reported a prefix cache hit in {counted(hits, 'wave')}; {fix}"
    if unknown := sum(evidence.cache_unknown for evidence in every):
        return (
            f"{counted(unknown, 'wave')} may have hit the prefix cache, and the server does not report hits; {fix}, "
            "or, if the server has no cache, tolerate CacheNotIsolated"
        )
    return None


def _concurrency(cells: Sequence[CellResult]) -> str | None:
    if all(map(_never_landed, cells)):
        return "no intruder landed while its target was decoding; give the server two slots, or make the output longer"
    asked = max(cell.concurrency for cell in cells)
    reached = max(cell.achieved_concurrency or 0 for cell in cells)
    if reached >= asked:
        return None
    return (
        f"at most {reached} of {asked} requests were decoded at once; give the server more slots, "
        "make outputs longer, or ask for a lower concurrency"
    )


def _cannot_fall(every: Sequence[WorkloadEvidence]) -> str | None:
    graded = [evidence for evidence in every if evidence.checker.marks_alone]
    if not graded:
        return None
    mark = next(name for marks in graded[0].checker.marks_alone.values() for name in marks)
    best = max(sum(marks[mark] for marks in evidence.checker.marks_alone.values()) for evidence in graded)
    tolerance = max(tally.marks.tolerance for tally in graded[0].cells.values())
    if not best:
        return f"no item got the mark {mark!r} alone, so that score could not fall; check the pattern and the answers"
    if best <= tolerance:
        return f"only {counted(best, 'item')} got the mark {mark!r} alone, and all may lose it; allow a smaller drop"
    return None


def _never_sampled(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    greedy = [each for each in workload.references if not each.sampling.temperature]
    pairs = [
        (evidence.references[one.key], evidence.references[control.key])
        for one in workload.references
        for control in (greedy if one.sampling.temperature else ())
        if (one.input, one.output_tokens) == (control.input, control.output_tokens)
        for evidence in every
        if one.key in evidence.references and control.key in evidence.references
    ]
    if pairs and all((one.tokens, one.text) == (other.tokens, other.text) for one, other in pairs):
        return (
            "the sampled outputs equal the greedy ones, so the sampler was not tested; raise the temperature "
            "or the output length, and check that the engine applies them"
        )
    return None


def _degenerate(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    kinds = kinds_in(workload.compare)
    if cause := next(filter(None, (kind.why_degenerate(_references(every)) for kind in kinds)), None):
        return cause
    if not kinds or any(kind.is_bitwise for kind in kinds):
        return None
    references = {request: output for evidence in every for request, output in evidence.references.items()}.values()
    if any(evidence.missing for evidence in every) or not any(output.tokens or output.text for output in references):
        return None
    distinct = {token for output in references for token in output.tokens or _TOKEN_LIKE.findall(output.text or "")}
    length = sum(output.token_count or len(_TOKEN_LIKE.findall(output.text or "")) for output in references)
    if len(distinct) < MIN_DISTINCT_VALUES <= length:
        return (
            f"the references hold only {counted(len(distinct), 'distinct token')} in {length:,}, so a fault could "
            "hide; use a real model and longer outputs, or add logprobs to compare"
        )
    return None
