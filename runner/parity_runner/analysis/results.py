"""The summary's rows for blocks, cells, arms and comparisons."""

import math
from collections.abc import Sequence
from statistics import fmean, geometric_mean

from parity_runner.analysis.attempt import Studied
from parity_runner.analysis.case import Case, Pair
from parity_runner.analysis.rates import missed_fault_rate, rate_change
from parity_runner.analysis.tally import measures
from parity_runner.phrases import counted
from parity_runner.summary import (
    ArmResult,
    BlockMeasures,
    BlockResult,
    CellResult,
    Comparison,
    Count,
    Interval,
)
from parity_runner.workloads.waves import Cell


def block_result(attempt: Studied) -> BlockResult:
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


def cell_result(case: Case, arm: str, workload: str, cell: Cell) -> CellResult:
    tallies = [(a, tally) for a in case.ever(arm) if (tally := a.workloads[workload].cells.get(cell.id))]
    current = {attempt.label for attempt in case.of(arm) if attempt.complete}
    overall = measures([tally for _, tally in tallies], [tally for a, tally in tallies if a.label in current])
    achieved = overall.achieved_concurrency
    return CellResult(
        id=cell.id,
        workload=workload,
        arm=arm,
        params=cell.params,
        concurrency=cell.concurrency,
        concurrency_reached=None if achieved is None else achieved >= cell.concurrency,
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


def arm_result(case: Case, name: str, cells: Sequence[CellResult]) -> ArmResult:
    own = [cell for cell in cells if cell.arm == name]
    checks = sum(cell.outputs.checks for cell in own)
    mismatches = sum(cell.outputs.mismatches for cell in own)
    errors = sum(len(seen.failures) for attempt in case.ever(name) for seen in attempt.workloads.values())
    waves = sum(tally.batched_waves for each in case.plan.workloads for tally in case.tallies(name, each.name))
    missed = None if mismatches else missed_fault_rate(waves)
    expect = case.spec.arm(name).expect

    statement = f"{mismatches:,} of {checks:,} differed under these conditions" if checks else "nothing was checked"
    if errors:
        statement += f", and {counted(errors, 'request')} failed"
    if missed is not None:
        statement += (
            f"; {counted(waves, 'wave')} under load could have missed a fault that hits up to "
            f"{math.ceil(missed * 1000) / 10:g}% of waves (95% confidence)"
        )
    elif checks and not mismatches:
        statement += "; no wave ran under load, so any fault of batching could have been missed"
    role = {"Exact": "gated", "Observe": "observed, not gated"}.get(expect, f"expects {expect}, not gated")
    return ArmResult(
        name=name,
        expect=expect,
        gating=expect == "Exact",
        checks=checks,
        mismatches=mismatches,
        errors=errors,
        loaded_waves=waves,
        missed_fault_rate=missed,
        statement=f"{name} ({role}): {statement}.",
    )


def comparison(case: Case, pair: Pair, cells: Sequence[CellResult]) -> Comparison:
    workload = pair.workload.name
    old, new = ([c for c in cells if (c.arm, c.workload) == (arm, workload)] for arm in (pair.earlier, pair.later))
    change = mismatch_rate_change(case, pair)
    ratios = [
        after.latency_seconds.p50 / before.latency_seconds.p50
        for before, after in zip(old, new, strict=True)
        if before.latency_seconds.p50 and after.latency_seconds.p50
    ]
    ratio = round(geometric_mean(ratios), 4) if ratios else None
    equal = pair.agreement.equal
    clean = all(cell.outputs.checks and not (cell.outputs.mismatches or cell.errors) for cell in old + new)
    references = Count(checks=pair.agreement.compared, mismatches=len(pair.agreement.differences))
    clauses = [
        _of_references(references, equal) if pair.agreement.planned else None,
        _of_rate(change, any(cell.concurrency > 1 for cell in new)),
        _of_speed(ratio, bool(equal and clean) if pair.agreement.planned else None),
    ]
    said = "; ".join(filter(None, clauses)) or "nothing to compare"
    return Comparison(
        workload=workload,
        arm=pair.later,
        against=pair.earlier,
        references_equal=equal,
        references=references,
        mismatch_rate_change=change,
        latency_ratio=ratio,
        equal_output=bool(equal and clean),
        statement=f"{pair.later} against {pair.earlier} in {workload}: {said}.",
    )


def mismatch_rate_change(case: Case, pair: Pair) -> Interval | None:
    return rate_change(*(_shares(case, arm, pair.workload.name) for arm in (pair.earlier, pair.later)))


def _shares(case: Case, arm: str, workload: str) -> list[float]:
    tallies = case.tallies(arm, workload)
    loaded = [fmean(wave) for tally in tallies for wave in tally.loaded.values()]
    return loaded or [float(differed) for tally in tallies for differed in tally.provoked]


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


def _of_speed(ratio: float | None, equal_output: bool | None) -> str | None:
    output = {True: "with equal output", False: "but outputs were not all equal", None: "and outputs were not compared"}
    return None if ratio is None else f"latency was {ratio:.2f} times as long, {output[equal_output]}"
