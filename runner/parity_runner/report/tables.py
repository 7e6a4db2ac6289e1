"""The rows that every format of the report shares, as plain text."""

from dataclasses import dataclass

from parity_runner.phrases import printable
from parity_runner.summary import CellResult, Count, Finding, Summary
from parity_runner.verdict import Verdict

NOT_MEASURED = "-"


@dataclass(frozen=True)
class Value:
    text: str
    alarming: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    rows: list[list[Value]]
    text_columns: int
    """How many leading columns hold words; the rest hold numbers."""


def headline(summary: Summary) -> str:
    return f"{summary.verdict} ({', '.join(summary.reasons)})" if summary.reasons else summary.verdict


def finding_line(finding: Finding) -> str:
    where = ", ".join(filter(None, [finding.arm, finding.cell or finding.workload]))
    standing = "" if finding.gating else ", not gating"
    return printable(f"{finding.reason}{standing}" + (f" [{where}]" if where else "") + f": {finding.message}")


def sections(summary: Summary) -> dict[str, list[str]]:
    """The prose of a report, by heading."""
    shown = [f for f in summary.findings if f.gating or f.reason.verdict is Verdict.FAIL]
    found = {
        "Findings": [finding_line(finding) for finding in sorted(shown, key=lambda finding: not finding.gating)],
        "Arms": [arm.statement for arm in summary.arms] + [each.statement for each in summary.comparisons],
        "Caveats": [printable(caveat) for caveat in summary.caveats],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def tables(summary: Summary) -> list[Table]:
    cells = [cell for cell in summary.cells if cell.per_block]
    return [_mismatches(cells), _timing(cells)] if cells else []


def blocks_table(summary: Summary) -> Table:
    rows = [
        [
            Value(f"{block.index}.{block.attempt}"),
            Value(block.arm),
            Value(block.outcome, block.outcome != "Complete"),
            Value(printable(block.node or NOT_MEASURED)),
            Value(printable(", ".join(block.devices) or NOT_MEASURED)),
            Value(block.started_at),
        ]
        for block in summary.blocks
    ]
    return Table("Blocks", "", ["block.attempt", "arm", "outcome", "node", "devices", "started"], rows, 6)


def _mismatches(cells: list[CellResult]) -> Table:
    kinds = [kind for kind in ("tokens", "text", "logprobs") if any(getattr(cell, kind) for cell in cells)]
    rows = [
        [
            Value(cell.arm),
            Value(cell.id),
            Value(
                f"{cell.achieved_concurrency or NOT_MEASURED}/{cell.concurrency}",
                not cell.concurrency_reached,
            ),
            *(_share(getattr(cell, kind)) for kind in kinds),
            _first(cell),
            Value(str(cell.errors), cell.errors > 0),
        ]
        for cell in cells
    ]
    note = "batch: reached/asked. Mismatches/checks. first: earliest divergent token."
    return Table("Mismatches", note, ["arm", "cell", "batch", *kinds, "first", "errors"], rows, 2)


def _timing(cells: list[CellResult]) -> Table:
    rows = [
        [
            Value(cell.arm),
            Value(cell.id),
            *(Value(duration(each.p50)) for each in (cell.ttft_seconds, cell.tpot_seconds, cell.latency_seconds)),
            Value(NOT_MEASURED if (rate := cell.output_tokens_per_second) is None else f"{rate:,.0f}"),
        ]
        for cell in cells
    ]
    note = "Medians over the timed waves of complete blocks."
    return Table("Timing", note, ["arm", "cell", "TTFT", "TPOT", "latency", "tokens/s"], rows, 2)


def _share(count: Count | None) -> Value:
    return Value(f"{count.mismatches}/{count.checks}", count.mismatches > 0) if count else Value(NOT_MEASURED)


def _first(cell: CellResult) -> Value:
    if (first := cell.first_divergence) is None:
        return Value(NOT_MEASURED)
    return Value(str(first.min) if first.unit == "token" else f"char {first.min}", True)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOT_MEASURED
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
