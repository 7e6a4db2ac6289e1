"""Decides which findings gate, and the verdict that follows from those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from parity_runner.analysis.distance.paths import ArmDistance
from parity_runner.analysis.evidence.series import Pair, Series
from parity_runner.analysis.findings.cache import by_cache_across_blocks, by_cache_within_blocks
from parity_runner.analysis.findings.damage import findings_of_damage, findings_of_unscored_streams
from parity_runner.analysis.findings.distance import (
    findings_of_changed_references,
    findings_of_distance,
    findings_of_unmeasured_distance,
)
from parity_runner.analysis.findings.errors import findings_of_errors
from parity_runner.analysis.findings.mismatches import (
    findings_across_blocks,
    findings_of_ignored_seeds,
    findings_within_blocks,
)
from parity_runner.analysis.findings.no_worse import (
    findings_of_more_mismatches,
    findings_of_open_rates,
)
from parity_runner.analysis.findings.provenance import findings_of_changed_provenance, why_device_is_unproven
from parity_runner.analysis.findings.quality import (
    drops_from_the_baseline,
    drops_under_load,
    findings_of_uncompared_scores,
)
from parity_runner.analysis.findings.rounding import (
    findings_of_corruption,
    findings_of_unjudged_mismatches,
    is_drop_by_rounding,
)
from parity_runner.analysis.findings.slowdown import Timings, findings_of_slowdown, findings_of_unresolved_timing
from parity_runner.analysis.findings.sufficiency import findings_of_weak_evidence
from parity_runner.base.wording import counted, listed
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.summary import CellResult, Finding
from parity_runner.model.verdict import BETWEEN_ARMS, LEAVES_NO_REFERENCE, WITHIN_AN_ARM, Reason, Verdict

_FOLLOWS_FROM_CHANCE = (Reason.NOT_REPEATABLE, Reason.BATCH_DEPENDENT, Reason.CACHE_DEPENDENT, Reason.CORRUPTED)
_EXPLAIN_A_GAP = (
    *LEAVES_NO_REFERENCE,
    *(Reason.MISSING_EVIDENCE, Reason.PROVENANCE_CHANGED, Reason.SEED_IGNORED, Reason.CACHE_NOT_ISOLATED),
)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reasons: list[Reason]
    findings: list[Finding]


@dataclass(frozen=True)
class Measured:
    series: Series
    mismatches: list[Mismatch]
    distances: list[ArmDistance]


def judge(every: Sequence[Measured], cells: Sequence[CellResult], timings: Timings, error: str | None) -> Judgement:
    """The present series comes last."""
    *earlier, last = every
    series, distances, fails = last.series, last.distances, _fails(last, timings)
    mismatches = [mismatch for each in every for mismatch in each.mismatches]
    # An earlier series can fail the experiment, but what it reproduced says nothing about this device.
    inherited = [_with_remark(finding, " (before starting over)") for each in earlier for finding in _fails(each)]
    inconclusive = [
        *_incomplete(series, error),
        *_unproven_device(series),
        *findings_of_changed_provenance(series),
        *findings_of_ignored_seeds(series),
        *findings_of_uncompared_scores(series),
        *findings_of_open_rates(series),
        *findings_of_unmeasured_distance(series, distances),
        *findings_of_unjudged_mismatches(series, mismatches),
        *findings_of_unscored_streams(series, last.mismatches),
        *findings_of_distance(series, distances, Reason.DISTANCE_UNRESOLVED),
        *findings_of_weak_evidence(series, cells),
        *findings_of_unresolved_timing(series, timings),
        *_not_reproduced(series, fails),
        *_survey(series),
    ]
    inconclusive = [
        _not_gating(finding) if finding.reason in series.spec.gates.tolerate else finding for finding in inconclusive
    ]
    inconclusive += [finding for pair in series.pairs for finding in _uncompared(series, pair, fails, inconclusive)]

    findings = inherited + fails + inconclusive
    gating = {finding.reason for finding in findings if finding.gating}
    for verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE):
        if reasons := [reason for reason in Reason if reason in gating and reason.verdict is verdict]:
            return Judgement(verdict, reasons, findings)
    return Judgement(Verdict.PASS, [], findings)


def _fails(measured: Measured, timings: Timings = ()) -> list[Finding]:
    series, mismatches, distances = measured.series, measured.mismatches, measured.distances
    fails = [
        *_fails_within_blocks(series, mismatches),
        *_fails_across_blocks(series, distances, timings),
        *findings_of_changed_references(series, distances),
    ]
    unseeded = {(each.arm, each.workload) for each in findings_of_ignored_seeds(series)}
    fails = [f for f in fails if not (f.reason in _FOLLOWS_FROM_CHANCE and (f.arm, f.workload) in unseeded)]
    fails = [each if _may_gate(series, each) else _not_gating(each) for each in fails]
    too_far = {(each.arm, each.workload) for each in fails if each.reason is Reason.TOO_FAR and each.gating}
    damage = (each for each in findings_of_damage(series, mismatches) if (each.arm, each.workload) not in too_far)
    return [*damage, *fails]


def _fails_within_blocks(series: Series, mismatches: Sequence[Mismatch]) -> Iterator[Finding]:
    for each in findings_within_blocks(series.attempts):
        yield _blaming_the_cache(each) if by_cache_within_blocks(series, each) else each
    yield from findings_of_errors(series.attempts)
    for each in drops_under_load(series):
        by_rounding = is_drop_by_rounding(series, each, mismatches)
        yield _not_gating(_with_remark(each, "; rounding changed those replies")) if by_rounding else each
    yield from findings_of_corruption(series, mismatches)


def _fails_across_blocks(series: Series, distances: Sequence[ArmDistance], timings: Timings) -> list[Finding]:
    found = [
        *findings_of_distance(series, distances, Reason.TOO_FAR),
        *findings_across_blocks(series),
        *drops_from_the_baseline(series),
        *findings_of_slowdown(timings),
        *findings_of_more_mismatches(series),
    ]
    # To tolerate an unproven device is to assume that it was one device, so differences between blocks count again.
    if why_device_is_unproven(series) and not _needs_no_device_proof(series):
        found = [_not_gating(_with_remark(each, "; the device may be the cause")) for each in found]
    return [_blaming_the_cache(each) if by_cache_across_blocks(series, each) else each for each in found]


def _unproven_device(series: Series) -> Iterator[Finding]:
    moves = (attempt.message for attempt in series.attempts if attempt.outcome == "DeviceChanged")
    if doubt := why_device_is_unproven(series) or next(moves, None):
        yield Finding(reason=Reason.DEVICE_UNPROVEN, gating=not _needs_no_device_proof(series), message=doubt)


def _needs_no_device_proof(series: Series) -> bool:
    """A lone arm at a URL is one server, which cannot have moved between two cards that are compared."""
    lone_and_attached = len(series.spec.arms) == 1 and series.spec.url_of(series.spec.arms[0].name) is not None
    return lone_and_attached or Reason.DEVICE_UNPROVEN in series.spec.gates.tolerate


def _with_remark(finding: Finding, remark: str) -> Finding:
    return finding.model_copy(update={"message": finding.message + remark})


def _blaming_the_cache(finding: Finding) -> Finding:
    return _not_gating(_with_remark(finding, "; an unwanted cache hit may be the cause"))


def _not_gating(finding: Finding) -> Finding:
    return finding.model_copy(update={"gating": False})


def _may_gate(series: Series, finding: Finding) -> bool:
    if finding.reason is Reason.BATCH_DEPENDENT and series.spec.gates.no_worse:
        return False
    workloads = (each for each in series.plan.workloads if each.name == finding.workload)
    if finding.reason in WITHIN_AN_ARM and any(map(series.tolerates, workloads)):
        return False
    return finding.reason is Reason.ARMS_DIFFER or finding.arm is None or series.spec.arm(finding.arm).expect == "Exact"


def _shows(fails: Sequence[Finding], arm: str, reason: str) -> bool:
    return any((finding.arm, finding.reason) == (arm, reason) for finding in fails)


def _breaks_as_expected(series: Series, arm: str, fails: Sequence[Finding]) -> bool:
    expect = series.spec.arm(arm).expect
    return expect in LEAVES_NO_REFERENCE and _shows(fails, arm, expect)


def _incomplete(series: Series, error: str | None) -> Iterator[Finding]:
    if series.unfinished or error:
        indexes = [block.index for block in series.unfinished]
        message = f"{len(indexes)} of {counted(len(series.plan.blocks), 'block')} did not finish"
        yield Finding(reason=Reason.INCOMPLETE, message=f"{message}: {error or listed(indexes)}")


def _survey(series: Series) -> Iterator[Finding]:
    is_compared = any(pair.must_agree and pair.workload.references for pair in series.pairs)
    if not is_compared and all(arm.expect == "Observe" for arm in series.spec.arms):
        message = "every arm is Observe and no two must agree, so nothing could fail; to gate one, make it Exact"
        yield Finding(reason=Reason.SURVEY_ONLY, message=message)
    elif series.spec.rounds == "Once":
        message = "each arm was started once, and a Pass needs two starts that agree; set rounds to 1 or Auto"
        yield Finding(reason=Reason.SURVEY_ONLY, message=message)


def _not_reproduced(series: Series, fails: Sequence[Finding]) -> Iterator[Finding]:
    for arm in series.spec.arms:
        judged = series.ran_fully(*series.spec.arm_names) if arm.expect in BETWEEN_ARMS else series.ran_fully(arm.name)
        if arm.expect not in ("Exact", "Observe") and judged and not _shows(fails, arm.name, arm.expect):
            yield Finding(
                reason=Reason.NOT_REPRODUCED,
                arm=arm.name,
                message=f"it was expected to show {arm.expect} and did not, so this load cannot confirm a fix; "
                "raise the concurrency, the lengths or the repeats, or add logprobs to compare",
            )


def _uncompared(
    series: Series, pair: Pair, fails: Sequence[Finding], inconclusive: Sequence[Finding]
) -> Iterator[Finding]:
    """Arms that must agree and could not be compared have not agreed."""
    arms = (pair.earlier, pair.later)
    gap = pair.agreement.planned - pair.agreement.compared
    if not (pair.must_agree and gap and series.ran_fully(*arms)):
        return
    if any(f.gating and f.arm in arms and f.reason in _EXPLAIN_A_GAP for f in (*fails, *inconclusive)):
        return
    if any(doubt.gating and doubt.reason is Reason.DEVICE_UNPROVEN for doubt in inconclusive):
        return
    lacking = [arm for arm in arms if not _has_every_reference(series, arm, pair)]
    expected = series.spec.gates.arms_agree is None and all(
        _breaks_as_expected(series, arm, fails) for arm in lacking or arms
    )
    yield Finding(
        reason=Reason.MISSING_EVIDENCE,
        arm=pair.later,
        workload=pair.workload.name,
        gating=not expected,
        message=f"{gap:,} of {counted(pair.agreement.planned, 'reference')} could not be compared with those of "
        f"{pair.earlier}, since {listed(lacking or arms)} gave no repeatable ones"
        + ("" if expected else "; fix that, or take the pair out of gates.armsAgree"),
    )


def _has_every_reference(series: Series, arm: str, pair: Pair) -> bool:
    references = series.references[arm, pair.workload.name]
    return references.repeatable and len(references.first) == pair.agreement.planned
