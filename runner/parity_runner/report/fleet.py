"""A comparison or a roll-up as a terminal shows it. The verdict comes last, where the eye lands."""

from functools import partial

from rich.console import Console

from parity_runner.base.wording import printable
from parity_runner.formats.fleet import Compared, FleetResult, Rollup
from parity_runner.report.tables import NOT_MEASURED, Table, Value
from parity_runner.report.terminal import print_line, print_table


def print_comparison(result: Compared, console: Console) -> None:
    rows = [
        [
            Value(printable(each.bundle), each.bundle in result.odd),
            Value(printable(each.node or NOT_MEASURED)),
            Value(printable(", ".join(each.devices) or NOT_MEASURED)),
            Value("odd" if each.bundle in result.odd else "", True),
            Value(f"{each.references:,}"),
            _ratio(each.latency_ratio),
        ]
        for each in result.bundles
    ]
    columns = ["bundle", "node", "devices", "", "references", "latency"]
    print_table(Table("Bundles", "latency: over the median of its peers.", columns, rows, 4), console)
    _print_outcome("comparison", result, console)


def print_rollup(rollup: Rollup, console: Console) -> None:
    rows = [
        [
            Value(printable(each.place)),
            Value(each.state, each.state != "Pass"),
            Value(printable(", ".join(each.reasons))),
            _ratio(each.latency_ratio),
        ]
        for each in sorted(rollup.targets, key=lambda each: each.state == "Pass")
    ]
    note = f"baseline: {rollup.baseline or 'none'}. latency: over the median of its peers."
    print_table(Table("Targets", printable(note), ["target", "state", "reasons", "latency"], rows, 3), console)
    _print_outcome(rollup.run, rollup, console)


def _ratio(ratio: float | None) -> Value:
    return Value(NOT_MEASURED if ratio is None else f"{ratio:.2f}")


def _print_outcome(name: str, outcome: FleetResult, console: Console) -> None:
    say = partial(print_line, console)
    for finding in outcome.findings:
        say(f"{finding.reason}{'' if finding.gating else ', not gating'}: {finding.message}")
        for each in finding.changes:
            say(f"  {each.what}{f' of {each.arm}' if each.arm else ''}: {each.before} -> {each.after}")
    for caveat in outcome.caveats:
        say(f"Caveat: {caveat}")
    because = f" ({', '.join(outcome.reasons)})" if outcome.reasons else f". {outcome.statement}"
    say(f"{name}: {outcome.verdict}{because}", "bold")
