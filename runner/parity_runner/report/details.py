"""What --verbose adds on a terminal: every table, example and finding of a result."""

import textwrap

from rich.console import Console
from rich.text import Text

from parity_runner.base.wording import printable
from parity_runner.formats.header import Header
from parity_runner.formats.summary import Summary
from parity_runner.model.verdict import Verdict
from parity_runner.report.answer import Report
from parity_runner.report.breakdown import breakdown_table
from parity_runner.report.devices import card_tables
from parity_runner.report.distance import detail_lines, narrow_table, notes, reference_lines, shown_distances
from parity_runner.report.divergences import mismatch_lines, top_mismatches
from parity_runner.report.ratios import ratio_tables
from parity_runner.report.scores import score_tables, shown_replies
from parity_runner.report.screen import COLOURS
from parity_runner.report.tables import sections, tables
from parity_runner.report.terminal import print_line, print_table, wrapped

_MAX_RATIO_ROWS = 6
_MAX_CARD_ROWS = 8
_MAX_PLACES = 2
_MAX_REPLIES, _REPLY_WIDTH = 3, 200


def print_details(report: Report, console: Console) -> None:
    """The verdict comes last again, so that it stays on screen."""
    summary, header = report.summary, report.header
    for table in [
        breakdown_table(header.experiment.spec, summary),
        *tables(summary),
        *score_tables(summary),
        *card_tables(summary, _MAX_CARD_ROWS),
        *ratio_tables(summary, _MAX_RATIO_ROWS),
    ]:
        if table.rows:
            print_table(table, console)
    if shown := top_mismatches(summary):
        console.print(Text.assemble(("Divergences", "bold"), ("  Examples; mismatches.jsonl has them all.", "dim")))
        for heading, *sides in map(mismatch_lines, shown):
            console.print(Text(f"  {heading}"), *(Text(f"  {side}") for side in sides), sep="\n", soft_wrap=True)
        console.print()
    if replies := shown_replies(summary, _MAX_REPLIES):
        console.print(Text.assemble(("Failing replies", "bold"), ("  Examples; --json has more.", "dim")))
        print_line(console, "".join(f"  {line}\n" for each in replies for line in each.lines(_REPLY_WIDTH)))
    _print_distances(summary, console, header)
    for heading, lines in sections(summary).items():
        console.print(Text(heading, "bold"))
        for line in lines:
            print_line(console, textwrap.indent("\n".join(wrapped(each, console) for each in line.split("\n")), "  "))
        console.print()
    tolerant = ". This is not parity" * bool(
        summary.verdict is Verdict.PASS and header.experiment.spec.gates.tolerances
    )
    verdict = Text(printable(report.headline + tolerant), f"bold {COLOURS[summary.verdict]}")
    console.print(Text.assemble(f"{printable(summary.name)}: ", verdict), soft_wrap=True)


def _print_distances(summary: Summary, console: Console, header: Header) -> None:
    prose = reference_lines(summary, header)
    if distances := shown_distances(summary):
        print_table(narrow_table(distances), console)
        prose = [" ".join(notes(distances, header, narrow=True)), *prose]
    paragraphs = [[wrapped(line, console) for line in prose], *(detail_lines(each, _MAX_PLACES) for each in distances)]
    for lines in filter(None, paragraphs):
        print_line(console, textwrap.indent("\n".join(lines), "  ") + "\n")
