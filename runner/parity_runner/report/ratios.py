"""The arms' timing ratios in words, and which of many are worth showing."""

import math
from collections import defaultdict

from parity_runner.base.wording import counted
from parity_runner.formats.summary import Comparison, Ratio, Summary
from parity_runner.report.tables import NOT_MEASURED, Table, Value

_METRICS: dict[str, str] = {"latency": "latency", "ttft": "TTFT", "tpot": "TPOT"}

CellRatios = tuple[Comparison, list[Ratio]]
"""One cell's ratios."""


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def figure(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 100 else f"{value:.2g}"


def interval(ratio: Ratio, to: str = " to ") -> str:
    if ratio.low is None or ratio.high is None:
        return "no interval"
    # Beside a limit, two decimals could show an end on the wrong side of it.
    if ratio.limit is not None and 0.1 <= ratio.low <= ratio.high < 10:
        return f"{ratio.low:.3f}{to}{ratio.high:.3f}"
    return f"{figure(ratio.low)}{to}{figure(ratio.high)}"


def ratio_line(ratio: Ratio, against: str) -> str:
    bounds = ("" if ratio.low is None else "95% interval ") + interval(ratio)
    limit = "" if ratio.limit is None else f"; limit {1 + ratio.limit:g}"
    outcome = f": {ratio.outcome}" if ratio.outcome else ""
    return f"{metric_name(ratio.metric)}: {figure(ratio.estimate)} times that of {against} ({bounds}){limit}{outcome}"


def notable_rows(summary: Summary, most: int) -> tuple[list[CellRatios], int]:
    """The cells that are beyond or near a limit, or else furthest from 1, in the plan's order; and how many are not."""
    rows: list[CellRatios] = []
    for comparison in summary.comparisons:
        by_cell = defaultdict(list)
        for ratio in comparison.timing:
            by_cell[ratio.cell].append(ratio)
        rows += ((comparison, ratios) for ratios in by_cell.values())
    ranked = sorted(range(len(rows)), key=lambda index: max(map(_importance, rows[index][1])), reverse=True)
    kept = [rows[index] for index in sorted(ranked[:most])]
    return kept, len(rows) - len(kept)


def ratio_tables(summary: Summary, most: int) -> list[Table]:
    """None for a lone arm."""
    kept, left = notable_rows(summary, most)
    metrics = dict.fromkeys([*_METRICS, *(each.metric for _, ratios in kept for each in ratios)])
    rows = [
        [
            Value(f"{comparison.arm} / {comparison.against}"),
            Value(ratios[0].cell),
            *(_value(next((each for each in ratios if each.metric == metric), None)) for metric in metrics),
        ]
        for comparison, ratios in sorted(kept, key=lambda row: (row[0].against, row[0].arm))
    ]
    note = "Above 1 is slower. 95% intervals." + (f" summary.json has {counted(left, 'more row')}." if left else "")
    return [Table("Timing ratios", note, ["arms", "cell", *map(metric_name, metrics)], rows, 2)] if rows else []


def _importance(ratio: Ratio) -> tuple[bool, bool, bool, float]:
    shown = (ratio.low or 0) > 1 or (ratio.high is not None and ratio.high < 1)
    return (
        ratio.outcome == "Slower",
        ratio.outcome not in (None, "Within", "Slower"),
        shown,
        abs(math.log(ratio.estimate or 1e-6)),
    )


def _value(ratio: Ratio | None) -> Value:
    if ratio is None:
        return Value(NOT_MEASURED)
    outcome = f" {ratio.outcome}" if ratio.outcome else ""
    return Value(f"{figure(ratio.estimate)} ({interval(ratio, '-')}){outcome}", ratio.outcome == "Slower")
