"""Findings about outputs that differ: within a block, between starts and between arms."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.references import Difference
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.analysis.findings.blame import Controls
from parity_runner.base.wording import counted
from parity_runner.formats.summary import Finding
from parity_runner.model.output import CheckResult
from parity_runner.model.verdict import Reason

_SETTINGS = {
    Reason.BATCH_DEPENDENT: "under load",
    Reason.NOT_REPEATABLE: "that ran alone",
    Reason.CACHE_DEPENDENT: "with a cached prefix",
    Reason.STREAM_DIFFERS: "that were streamed alone",
}
_Where = tuple[str, str, str | None]


def findings_within_blocks(attempts: Sequence[AttemptEvidence]) -> Iterator[Finding]:
    """They stand whatever device the other blocks ran on."""
    groups: dict[tuple[Reason, _Where], list[tuple[AttemptEvidence, FailedCheck]]] = defaultdict(list)
    for attempt in attempts:
        for workload, evidence in attempt.workloads.items():
            for each in _to_report(evidence):
                groups[each.mismatch.reason, (attempt.arm, workload, each.mismatch.cell)].append((attempt, each))
    arms = {arm for _, (arm, _, _) in groups}
    controls = {arm: Controls([attempt for attempt in attempts if attempt.arm == arm]) for arm in arms}
    for (reason, (arm, workload, cell)), found in groups.items():
        attempt, first = min(found, key=lambda pair: _position(pair[1].check))
        clauses = (
            _what_failed(len(found), first, attempt),
            _larger_gap(found, first.check),
            controls[arm].remark([each for _, each in found]),
        )
        yield Finding(reason=reason, arm=arm, workload=workload, cell=cell, message="; ".join(filter(None, clauses)))


def _to_report(evidence: WorkloadEvidence) -> Iterator[FailedCheck]:
    """A lone control of an invalid reply, or of a generated request, is told of in that one's finding."""
    blamed = [each for each, also_alone in evidence.blamed() if not also_alone]
    failed_in_a_cell = {each.request.key for each in evidence.mismatches if each.mismatch.cell}
    blamed_in_a_cell = {(each.request.key, each.mismatch.reason) for each in blamed if each.mismatch.cell}
    for each in blamed:
        key, reason = each.request.key, each.mismatch.reason
        is_control = each.wave.role == "after" and not each.mismatch.cell
        is_invalid = reason is Reason.INVALID_OUTPUT and key in failed_in_a_cell
        is_repeated = evidence.plan.is_generated and (key, reason) in blamed_in_a_cell
        if not (is_control and (is_invalid or is_repeated)):
            yield each


def _what_failed(count: int, first: FailedCheck, attempt: AttemptEvidence) -> str:
    outputs, where = counted(count, "output"), f"{first.mismatch.request}, {attempt.label}"
    if first.check.problem:
        return f"{outputs} failed the check; for one ({where}), {first.check.problem}"
    differed = f"{outputs} {_SETTINGS[first.mismatch.reason]} differed"
    if first.check.detail:
        return f"{differed}; for one ({where}), {first.check.detail}"
    return f"{differed} from the same block's reference, as early as {first.check.place} ({where})"


def _position(check: CheckResult) -> tuple[float, ...]:
    return tuple(math.inf if at is None else at for at in (check.token, check.byte, check.character))


def _larger_gap(found: Sequence[tuple[AttemptEvidence, FailedCheck]], shown: CheckResult) -> str | None:
    """The first gap is often one of rounding, and says nothing of how far apart the two can get."""
    gaps = [(*each.check.largest_gap, each.request.key) for _, each in found if each.check.largest_gap]
    gap, token, request = max(gaps, key=lambda each: each[0], default=(0, 0, ""))
    if not shown.largest_gap or gap <= shown.largest_gap[0]:
        return None
    return f"the largest of all is {gap:.2g}, at token {token} of {request}"


def findings_across_blocks(series: Series) -> Iterator[Finding]:
    """They mean something only if both blocks ran on one device."""
    for (arm, workload), references in series.references.items():
        if differences := references.between_starts:
            yield Finding(
                reason=Reason.NOT_REPEATABLE,
                arm=arm,
                workload=workload,
                message=f"{counted(len(differences), 'reference')} differed between two starts of this arm, "
                + _earliest(differences),
            )
    for pair in series.pairs:
        if differences := pair.agreement.differences:
            yield Finding(
                reason=Reason.ARMS_DIFFER,
                arm=pair.later,
                workload=pair.workload.name,
                gating=pair.must_agree,
                message=f"{len(differences):,} of {counted(pair.agreement.compared, 'reference')} differed from "
                f"those of {pair.earlier}, {_earliest(differences)}",
            )


def _earliest(differences: list[Difference]) -> str:
    first = min(differences, key=lambda each: _position(each.check))
    if first.check.detail:
        return f"for one ({first.request}, {first.between}), {first.check.detail}"
    return f"as early as {first.check.place} ({first.request}, {first.between})"


def findings_of_ignored_seeds(series: Series) -> Iterator[Finding]:
    """Most sampled requests differ from one lone run to the next, while greedy ones never do."""
    for workload in series.plan.workloads:
        sampled = {request.key for request in workload.references if request.sampling.temperature}
        greedy = {request.key for request in workload.references} - sampled
        for arm in series.spec.arm_names if sampled and greedy else ():
            references = series.references[arm, workload.name]
            unstable = {request for attempt in series.of(arm) for request in attempt.workloads[workload.name].unstable}
            unrepeatable = unstable | {difference.request for difference in references.between_starts}
            if 2 * len(unstable & sampled) >= len(sampled) and greedy <= references.first.keys() - unrepeatable:
                yield Finding(
                    reason=Reason.SEED_IGNORED,
                    arm=arm,
                    workload=workload.name,
                    message=f"{len(unstable & sampled)} of {len(sampled)} seeded requests differed when run alone "
                    "twice, and greedy ones did not, so the engine ignores the seed; switch on its seeded "
                    "sampling, or use temperature 0",
                )
