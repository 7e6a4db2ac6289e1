"""gates.noWorse and gates.maxDistance judge averages. Neither allows a damaged output, however rare."""

from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.rounding import BEYOND_ANY_NOISE, without_markers
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.findings.no_worse import gated_by_rate
from parity_runner.base.wording import counted
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import WITHIN_AN_ARM, Reason


def _gated_by_distance(series: Series) -> list[tuple[str, str]]:
    """Each arm and workload that gates.maxDistance judges."""
    workloads = [each.name for each in series.plan.workloads if each.candidates and series.spec.gates.max_distance]
    return [(arm.name, workload) for arm in series.spec.arms if arm.expect == "Exact" for workload in workloads]


def _own(mismatches: Sequence[Mismatch], arm: str, workload: str) -> list[Mismatch]:
    return [m for m in mismatches if (m.output.arm, m.workload) == (arm, workload) and m.reason in WITHIN_AN_ARM]


def findings_of_damage(series: Series, mismatches: Sequence[Mismatch]) -> Iterator[Finding]:
    yield from _of_other_spellings(series)
    if series.spec.gates.allow_rounding:
        return  # That gate judges each one.
    by_rate = [(arm, workload) for arm, workload in gated_by_rate(series) if series.spec.arm(arm).expect == "Exact"]
    gates = dict.fromkeys(by_rate, "noWorse") | dict.fromkeys(_gated_by_distance(series), "maxDistance")
    for (arm, workload), gate in gates.items():
        every = (attempt.workloads[workload] for attempt in series.of(arm))
        blamed = (pair for evidence in every for pair in evidence.blamed())
        damaged = {
            _place(each.mismatch): (each.mismatch, each.damage)
            for each, also_alone in blamed
            if each.damage and not (also_alone and gate == "noWorse")
        }
        for each in _own(mismatches, arm, workload):
            if (gate != "noWorse" or each.reason is Reason.BATCH_DEPENDENT) and (cause := _gross(each, gate)):
                damaged.setdefault(_place(each), (each, cause))
        if damaged:
            first, cause = next(iter(damaged.values()))
            setting = "alone" if first.reason is Reason.NOT_REPEATABLE else "under load"
            yield Finding(
                reason=first.reason,
                arm=arm,
                workload=workload,
                cell=first.cell,
                message=f"{counted(len(damaged), 'output')} {setting} had damage that gates.{gate} does not allow; "
                f"for one ({first.request}), {cause}",
            )


def _place(mismatch: Mismatch) -> tuple[object, ...]:
    return mismatch.output.block, mismatch.output.attempt, mismatch.wave, mismatch.slot, mismatch.request


def _gross(mismatch: Mismatch, gate: str) -> str | None:
    """A moderate gap is left to the gate's average. A stream enters no distance."""
    if not (found := mismatch.rescored) or found.verdict != "Corrupted":
        return None
    is_moderate = (found.allowed or 0) < (found.gap or 0) <= BEYOND_ANY_NOISE
    return None if is_moderate and not (mismatch.streamed and gate == "maxDistance") else found.cause


def _of_other_spellings(series: Series) -> Iterator[Finding]:
    """Equal tokens have no distance, whatever a broken detokenizer makes of them."""
    gated = _gated_by_distance(series)
    for pair in series.pairs:
        if (pair.later, (name := pair.workload.name)) in gated and pair.earlier == series.spec.arm_names[0]:
            old, new = (series.references[arm, name].first for arm in (pair.earlier, pair.later))
            outputs = ((old[request][1], output) for request, (_, output) in new.items() if request in old)
            alike = ((one, other) for one, other in outputs if one.whole_tokens and one.tokens == other.tokens)
            if found := [a.request for a, b in alike if without_markers(a.text) != without_markers(b.text)]:
                message = (
                    f"{counted(len(found), 'output')} had the tokens of {pair.earlier} and another text ({found[0]})"
                )
                yield Finding(reason=Reason.ARMS_DIFFER, arm=pair.later, workload=name, message=message)


def findings_of_unscored_streams(series: Series, mismatches: Sequence[Mismatch]) -> Iterator[Finding]:
    """From an engine that cannot score, they are a caveat if its whole replies differ too."""
    for arm, workload in _gated_by_distance(series) if not series.spec.gates.allow_rounding else ():
        own = _own(mismatches, arm, workload)
        judged = ((each, each.rescored) for each in own if each.streamed and each.rescored)
        if unscored := [found for _, found in judged if found.verdict == "Unjudged" and found.gap is None]:
            can_score = any(a.workloads[workload].was_rescored for a in series.of(arm))
            yield Finding(
                reason=Reason.MISSING_EVIDENCE,
                arm=arm,
                workload=workload,
                gating=can_score or all(each.streamed for each in own),
                message=f"{counted(len(unscored), 'stream')} differed, and no distance covers streams; for one, "
                f"{unscored[0].cause}",
            )
