"""The summary's comparisons: a later arm against an earlier one, in one workload."""

import math
from collections.abc import Sequence

from parity_runner.analysis.evidence.series import Pair, Series, mismatch_rate_change
from parity_runner.analysis.findings.slowdown import more_rounds
from parity_runner.analysis.stats import Fit
from parity_runner.analysis.timing import NOTICEABLE, PairTiming, is_imprecise
from parity_runner.base.wording import counted
from parity_runner.formats.summary import CellResult, Comparison, Count, Interval


def comparison(series: Series, pair: Pair, timing: PairTiming, cells: Sequence[CellResult]) -> Comparison:
    workload = pair.workload.name
    old, new = ([c for c in cells if (c.arm, c.workload) == (arm, workload)] for arm in (pair.earlier, pair.later))
    change, latency = mismatch_rate_change(series, pair), timing.latency
    ratio = round(math.exp(latency.effect), 6) if latency else None
    bounds = latency and latency.interval()
    equal = pair.agreement.equal
    clean = all(cell.outputs.checks and not (cell.outputs.mismatches or cell.errors) for cell in old + new)
    references = Count(checks=pair.agreement.compared, mismatches=len(pair.agreement.differences))
    clauses = [
        _of_references(references, equal) if pair.agreement.planned else None,
        _of_rate(change, any(cell.concurrency > 1 for cell in new)),
        _of_speed(latency, bool(equal and clean) if pair.agreement.planned else None) if latency else None,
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
    bounds = latency.interval()
    interval = f"95% interval {bounds[0]:.2f} to {bounds[1]:.2f}" if bounds else "no interval"
    text = f"latency was {math.exp(latency.effect):.2f} times as long ({interval}), {output[equal_output]}"
    if not is_imprecise(latency):
        return text
    advice = more_rounds(latency.rounds_to_tell(math.log1p(NOTICEABLE)))
    return f"{text}; {latency.blocks} blocks are too few to resolve {NOTICEABLE:.0%}: {advice}"
