"""The rows that every format of the report shares, as plain text."""

from collections.abc import Iterator
from dataclasses import dataclass

from parity_runner.base.wording import listed, printable, shortened
from parity_runner.formats.fleet import FleetResult
from parity_runner.formats.summary import OWN_COUNTS, ArmResult, CellResult, Count, Finding, Summary
from parity_runner.model.verdict import FAIL_REASONS, Reason

NOT_MEASURED = "-"
_MAX_FEATURES = 40

_INCONCLUSIVE_REASONS = set(Reason) - set(FAIL_REASONS)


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


def headline(result: Summary | FleetResult) -> str:
    return f"{result.verdict} ({', '.join(result.reasons)})" if result.reasons else result.verdict


def finding_line(finding: Finding) -> str:
    where = ", ".join(filter(None, [finding.arm, finding.cell or finding.workload]))
    gating = "" if finding.gating else ", not gating"
    return printable(f"{finding.reason}{gating}" + (f" [{where}]" if where else "") + f": {finding.message}")


def shown_findings(summary: Summary) -> list[Finding]:
    """Gating findings come first. An Inconclusive one that does not gate is left out, since it is a caveat."""
    shown = [f for f in summary.findings if f.gating or f.reason not in _INCONCLUSIVE_REASONS]
    return sorted(shown, key=lambda finding: not finding.gating)


def sections(summary: Summary) -> dict[str, list[str]]:
    """The prose of a report, by heading."""
    found = {
        "Findings": [finding_line(finding) for finding in shown_findings(summary)],
        "Arms": arm_lines(summary),
        "Exercised": exercised_lines(summary),
        "Forensics": [each.statement for each in summary.forensics],
        "Caveats": [printable(caveat) for caveat in summary.caveats],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def arm_lines(summary: Summary) -> list[str]:
    """Each arm and each comparison, less the distances, which have a table."""
    lines = [arm.statement for arm in summary.arms]
    for each in summary.comparisons:
        if not each.distance:
            lines.append(each.statement)
        elif not each.statement.endswith(f": {each.distance.statement}."):
            lines.append(each.statement.replace(f"{each.distance.statement}; ", ""))
    return lines


def exercised_lines(summary: Summary) -> list[str]:
    """Arms that were exercised alike share a line."""
    arms: dict[str, list[str]] = {}
    for arm in (each for each in summary.arms if each.exercised and each.checks):
        shown, others = (
            listed(
                (f"{e.feature} ({e.detail})" if e.detail else e.feature for e in arm.exercised if e.shown is side),
                limit=20,
            )
            for side in (True, False)
        )
        text = f"{shown or 'lone requests only'}." + (f" Not shown: {others}." if others else "")
        for line in (text, *_coverage_lines(arm)):
            arms.setdefault(line, []).append(arm.name)
    return [printable(f"{listed(names)}: {text}") for text, names in arms.items()]


def _coverage_lines(arm: ArmResult) -> Iterator[str]:
    if covered := [each.feature for each in arm.coverage if each.checks]:
        yield f"covered {listed(covered, limit=_MAX_FEATURES)}."
    if refused := {each.feature: each.detail for each in arm.coverage if not each.checks and each.detail}:
        first, refusal = next(iter(refused.items()))
        which = f"; for {first}" if len(set(refused.values())) > 1 else ""
        yield f"did not cover {listed(refused, limit=_MAX_FEATURES)}: refused{which} ({shortened(refusal, 100)})."
    if others := [each.feature for each in arm.coverage if not (each.checks or each.detail)]:
        yield f"did not cover {listed(others, limit=_MAX_FEATURES)}: not heeded by the server, or not reached."


def tables(summary: Summary) -> list[Table]:
    cells = [cell for cell in summary.cells if cell.per_block]
    compared = [cell for cell in cells if not cell.scores]
    timed = [cell for cell in cells if cell.latency_seconds.p50 is not None]
    found = [_mismatches(compared), _scores([cell for cell in cells if cell.scores]), _timing(timed)]
    return [table for table in found if table.rows]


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
    present = dict.fromkeys(kind for cell in cells for kind in cell.counts)
    kinds = [kind for kind in dict.fromkeys([*OWN_COUNTS, *present]) if kind in present]
    rows = [
        [
            Value(cell.arm),
            Value(cell.id),
            Value(
                f"{cell.achieved_concurrency or NOT_MEASURED}/{cell.concurrency}",
                not (cell.concurrency_reached or cell.params.get("tried")),
            ),
            *(_share(cell.counts.get(kind)) for kind in kinds),
            _first(cell),
            Value(str(cell.errors), cell.errors > 0),
        ]
        for cell in cells
    ]
    note = "batch: reached/asked. Mismatches/checks. first: earliest divergent token."
    return Table("Mismatches", note, ["arm", "cell", "batch", *kinds, "first", "errors"], rows, 2)


def _scores(cells: list[CellResult]) -> Table:
    marks = list(dict.fromkeys(mark for cell in cells for mark in cell.scores or ()))
    rows = [
        [
            Value(cell.arm),
            Value(cell.id),
            Value(listed(dict.fromkeys(flip.request.rpartition("/")[2] for flip in cell.flipped or ()), limit=4), True),
            *(Value(f"{score.passed}/{score.total}") for score in (cell.scores or {}).values()),
        ]
        for cell in cells
    ]
    note = "flipped: items graded differently than when run alone."
    return Table("Scores", note, ["arm", "cell", "flipped", *marks], rows, 3)


def _growth(cell: CellResult) -> Value:
    segments = cell.seconds_per_token or ()
    return Value(f"{segments[-1].p50 / segments[0].p50:.2f}" if segments and segments[0].p50 else NOT_MEASURED)


def _timing(cells: list[CellResult]) -> Table:
    rows = [
        [
            Value(cell.arm),
            Value(cell.id),
            *(Value(_time(each.p50)) for each in (cell.ttft_seconds, cell.tpot_seconds, cell.latency_seconds)),
            Value(NOT_MEASURED if (rate := cell.output_tokens_per_second) is None else f"{rate:,.0f}"),
            _growth(cell),
        ]
        for cell in cells
    ]
    note = "Medians over the timed waves of complete blocks. growth: cost per token, last quarter over first."
    return Table("Timing", note, ["arm", "cell", "TTFT", "TPOT", "latency", "tokens/s", "growth"], rows, 2)


def _share(count: Count | None) -> Value:
    return Value(f"{count.mismatches}/{count.checks}", count.mismatches > 0) if count else Value(NOT_MEASURED)


def _first(cell: CellResult) -> Value:
    if (first := cell.first_divergence) is None:
        return Value(NOT_MEASURED)
    prefix = {"token": "", "character": "char "}.get(first.unit, f"{first.unit} ")
    return Value(f"{prefix}{first.min}", True)


def _time(seconds: float | None) -> str:
    if seconds is None:
        return NOT_MEASURED
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
