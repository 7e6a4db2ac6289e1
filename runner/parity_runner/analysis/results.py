"""The summary's rows: blocks, cells, arms, and comparisons between arms."""

import math
from collections.abc import Iterator, Sequence

from parity_runner.analysis.distance.paths import ArmDistance
from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.cell import CellEvidence, measures
from parity_runner.analysis.evidence.coverage import coverage_of
from parity_runner.analysis.evidence.exercise import exercised
from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.series import Pair, Series, mismatch_rate_change
from parity_runner.analysis.findings.distance import distance_result
from parity_runner.analysis.findings.scores import score_clauses
from parity_runner.analysis.findings.slowdown import more_rounds
from parity_runner.analysis.findings.sufficiency import never_speculated
from parity_runner.analysis.stats import Fit, missed_fault_rate
from parity_runner.analysis.timing import NOTICEABLE, PairTiming, is_imprecise
from parity_runner.base.wording import counted, percent_bound
from parity_runner.engines import ENGINES
from parity_runner.formats.distance import Interval
from parity_runner.formats.summary import (
    ArmResult,
    BlockMeasures,
    BlockResult,
    CellResult,
    Comparison,
    Count,
    ScoreTest,
    shown_bounds,
)
from parity_runner.model.waves import Cell


def block_result(attempt: AttemptEvidence) -> BlockResult:
    found = attempt.provenance
    return BlockResult(
        **dict(attempt.claim),
        node=found.node if found else None,
        devices=sorted(device.id for device in found.devices) if found else [],
        outcome=attempt.outcome,
        message=attempt.message,
        ended_at=attempt.ended_at,
        provenance=found,
    )


def cell_result(series: Series, arm: str, workload: str, cell: Cell) -> CellResult:
    tallies = [(a, tally) for a in series.all_attempts(arm) if (tally := a.workloads[workload].cells.get(cell.id))]
    current = {attempt.label for attempt in series.of(arm) if attempt.complete}
    overall = measures([tally for _, tally in tallies], [tally for a, tally in tallies if a.label in current])
    achieved = overall.achieved_concurrency
    return CellResult(
        id=cell.id,
        workload=workload,
        arm=arm,
        params=cell.params,
        concurrency=cell.concurrency,
        concurrency_reached=None if achieved is None or cell.params.get("tried") else achieved >= cell.concurrency,
        **dict(overall),
        per_block=[
            BlockMeasures(
                index=attempt.claim.index,
                attempt=attempt.claim.attempt,
                **dict(measures([tally], [tally] if attempt.complete else [])),
            )
            for attempt, tally in tallies
        ],
    )


def arm_result(series: Series, name: str, cells: Sequence[CellResult], tests: Sequence[ScoreTest]) -> ArmResult:
    own = [cell for cell in cells if cell.arm == name]
    of_any_series = [each for attempt in series.all_attempts(name) for each in attempt.workloads.values()]
    of_this_series = [each for attempt in series.of(name) for each in attempt.workloads.values()]
    checks = sum(cell.outputs.checks for cell in own)
    mismatches = sum(cell.outputs.mismatches for cell in own)
    errors = sum(len(evidence.failures) for evidence in of_any_series)
    broken = sum(_is_broken_reference(each) for evidence in of_any_series for each in evidence.mismatches)
    waves = sum(tally.batched_waves for tally in _tallies(series, name))
    missed = None if mismatches or broken else missed_fault_rate(waves)

    statement = f"{mismatches:,} of {checks:,} differed under these conditions" if checks else _of_no_checks(own)
    if broken:
        statement += f", and {counted(broken, 'reference')} broke a rule or a relation"
    if errors:
        statement += f", and {counted(errors, 'request')} failed"
    if missed is not None:
        statement += f"; {_of_missed_faults(series, name, waves, missed)}"
    elif checks and not (mismatches or broken):
        statement += "; no batch formed: no wave ran under load, so any fault of batching could have been missed"
    statement = "; ".join([statement, *score_clauses([t for t in tests if (t.arm, t.against) == (name, None)])])

    expect = series.spec.arm(name).expect
    engines = (ENGINES.get(each.provenance.engine) for each in series.of(name) if each.provenance)
    ignored = next((each.ignored_fields for each in engines if each), ())
    return ArmResult(
        name=name,
        expect=expect,
        gating=expect == "Exact",
        checks=checks,
        mismatches=mismatches,
        errors=errors,
        loaded_waves=waves,
        missed_fault_rate=missed,
        exercised=exercised(of_this_series, series.config_of(name)),
        coverage=coverage_of([each.coverage for each in of_this_series], ignored),
        statement=f"{name} ({_role(series, name)}): {statement}.",
    )


def _tallies(series: Series, arm: str) -> Iterator[CellEvidence]:
    return (tally for workload in series.plan.workloads for tally in series.tallies(arm, workload.name))


def _is_broken_reference(failed: FailedCheck) -> bool:
    return failed.wave.gives_references and failed.request.check == "reference" and not failed.mismatch.reference


def _of_no_checks(cells: Sequence[CellResult]) -> str:
    if scored := sum(next(iter(cell.scores.values())).total for cell in cells if cell.scores):
        return f"{counted(scored, 'answer')} scored, with none under load to compare"
    return "nothing was checked"


def _of_missed_faults(series: Series, arm: str, waves: int, missed: float) -> str:
    by_wave = (
        f"{counted(waves, 'wave')} under load could have missed a fault that hits up to "
        f"{percent_bound(missed)}% of waves (95% confidence)"
    )
    if not any(each.is_generated for each in series.plan.workloads):
        return by_wave
    # Those that were checked only by rules could have hidden a fault.
    lenient = sum(each.coverage.checked_by_rules for attempt in series.of(arm) for each in attempt.workloads.values())
    loaded = max(0, sum(tally.batched_outputs for tally in _tallies(series, arm)) - lenient)
    one_in = max(1, int(1 / (missed_fault_rate(loaded) or 1)))
    return f"{by_wave}, or 1 in {one_in:,} requests if it hits each by itself"


def _role(series: Series, arm: str) -> str:
    expect, gates = series.spec.arm(arm).expect, series.spec.gates
    if expect == "Observe":
        return "observed, not gated"
    if expect != "Exact":
        return f"expects {expect}, not gated"
    if gates.no_worse:
        return "gated, except on mismatches under load" if arm == series.spec.arm_names[0] else "gated to be no worse"
    return "gated, with a tolerance" if gates.allow_rounding or gates.max_distance else "gated"


def comparisons_without_a_pair(series: Series, distances: Sequence[ArmDistance]) -> Iterator[Comparison]:
    """The distances from a reference bundle, and a lone arm's from itself."""
    for each in distances:
        if each.reference or len(series.spec.arms) == 1:
            distance = distance_result(each)
            against = "the reference" if each.reference else "itself"
            yield Comparison(
                workload=each.workload.name,
                arm=each.arm,
                against=each.against,
                references_equal=None,
                references=Count(checks=0, mismatches=0),
                mismatch_rate_change=None,
                latency_ratio=None,
                distance=distance,
                equal_output=False,
                statement=f"{each.arm} against {against} in {each.workload.name}: "
                f"{distance.statement if distance else 'no distance was measured'}.",
            )


def comparison(
    series: Series,
    pair: Pair,
    timing: PairTiming,
    cells: Sequence[CellResult],
    distances: Sequence[ArmDistance],
    tests: Sequence[ScoreTest],
) -> Comparison:
    workload = pair.workload.name
    own = (d for d in distances if (d.workload.name, d.arm, d.against) == (workload, pair.later, pair.earlier))
    distance = next(map(distance_result, own), None)
    old, new = ([c for c in cells if (c.arm, c.workload) == (arm, workload)] for arm in (pair.earlier, pair.later))
    change, latency = mismatch_rate_change(series, pair), timing.latency
    ratio = round(math.exp(latency.effect), 6) if latency else None
    bounds = latency and latency.interval()
    equal = pair.agreement.equal
    clean = all(cell.outputs.checks and not (cell.outputs.mismatches or cell.errors) for cell in old + new)
    references = Count(checks=pair.agreement.compared, mismatches=len(pair.agreement.differences))
    clauses = [
        distance.statement if distance else None,
        _of_references(references, equal) if pair.agreement.planned else None,
        *score_clauses([t for t in tests if (t.workload, t.arm, t.against) == (workload, pair.later, pair.earlier)]),
        _of_rate(change, any(cell.concurrency > 1 for cell in new)),
        _of_speed(latency, bool(equal and clean) if pair.agreement.planned else None) if latency else None,
        *(f"speculation never ran in {arm}" for arm in (pair.earlier, pair.later) if never_speculated(series, arm)),
    ]
    text = "; ".join(filter(None, clauses)) or "nothing to compare"
    return Comparison(
        workload=workload,
        arm=pair.later,
        against=pair.earlier,
        references_equal=equal,
        references=references,
        mismatch_rate_change=change,
        latency_ratio=ratio,
        latency_ratio_interval=(
            Interval(estimate=ratio, low=round(bounds[0], 6), high=round(bounds[1], 6)) if ratio and bounds else None
        ),
        timing=timing.ratios,
        distance=distance,
        equal_output=bool(equal and clean),
        statement=f"{pair.later} against {pair.earlier} in {workload}: {text}.",
    )


def _of_references(references: Count, equal: bool | None) -> str:
    if equal is None:
        return "the references could not all be compared"
    return f"{references.mismatches:,} of {counted(references.checks, 'reference')} changed"


def _of_rate(change: Interval | None, loaded: bool) -> str | None:
    if change is None:
        return None
    figures = f"{change.estimate * 100:+.0f} points, 95% interval {change.low * 100:+.0f} to {change.high * 100:+.0f}"
    rate = "the mismatch rate under load" if loaded else "the mismatch rate"
    if change.low <= 0 <= change.high:
        return f"no change in {rate} was shown ({figures})"
    return f"{rate} {'rose' if change.low > 0 else 'fell'} ({figures})"


def _of_speed(latency: Fit, equal_output: bool | None) -> str:
    output = {True: "with equal output", False: "but outputs were not all equal", None: "and outputs were not compared"}
    low, high = latency.interval() or (None, None)
    bounds = shown_bounds(low, high, latency.blocks)
    interval = f"95% interval {bounds[0]:.2f} to {bounds[1]:.2f}" if bounds else f"from {latency.blocks} blocks"
    text = f"latency was {math.exp(latency.effect):.2f} times as long ({interval}), {output[equal_output]}"
    if not is_imprecise(latency):
        return text
    advice = more_rounds(latency.rounds_to_tell(math.log1p(NOTICEABLE)))
    return f"{text}; {latency.blocks} blocks are too few to resolve {NOTICEABLE:.0%}: {advice}"
