"""The summary's rows for blocks, cells and arms."""

from collections.abc import Sequence

from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.cell import measures
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.stats import missed_fault_rate
from parity_runner.base.wording import counted, percent_bound
from parity_runner.formats.summary import ArmResult, BlockMeasures, BlockResult, CellResult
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


def arm_result(series: Series, name: str, cells: Sequence[CellResult]) -> ArmResult:
    own = [cell for cell in cells if cell.arm == name]
    checks = sum(cell.outputs.checks for cell in own)
    mismatches = sum(cell.outputs.mismatches for cell in own)
    errors = sum(
        len(evidence.failures) for attempt in series.all_attempts(name) for evidence in attempt.workloads.values()
    )
    waves = sum(tally.batched_waves for each in series.plan.workloads for tally in series.tallies(name, each.name))
    missed = None if mismatches else missed_fault_rate(waves)
    expect = series.spec.arm(name).expect

    statement = f"{mismatches:,} of {checks:,} differed under these conditions" if checks else "nothing was checked"
    if errors:
        statement += f", and {counted(errors, 'request')} failed"
    if missed is not None:
        statement += (
            f"; {counted(waves, 'wave')} under load could have missed a fault that hits up to "
            f"{percent_bound(missed)}% of waves (95% confidence)"
        )
    elif checks and not mismatches:
        statement += "; no wave ran under load, so any fault of batching could have been missed"
    role = {"Exact": "gated", "Observe": "observed, not gated"}.get(expect, f"expects {expect}, not gated")
    if series.spec.gates.no_worse and expect == "Exact":
        role = "gated, except on mismatches under load" if name == series.spec.arm_names[0] else "gated to be no worse"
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
