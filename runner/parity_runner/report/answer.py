"""Puts together the answer with which the terminal, Markdown, the page and `kubectl parity status` all begin."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from parity_runner.base.wording import as_sentence, counted, listed, percent_bound, shortened
from parity_runner.bundle.reader import read_header
from parity_runner.bundle.store import Store
from parity_runner.formats.answer import Answer, ArmRow
from parity_runner.formats.caveats import client_bound_caveat, doubt_of, finding_caveat
from parity_runner.formats.distance import REFERENCE
from parity_runner.formats.header import Header
from parity_runner.formats.summary import Summary
from parity_runner.model.verdict import Verdict
from parity_runner.report.advice import HERE, BundleCommands, advice_of
from parity_runner.report.arms import RESULT, arm_table
from parity_runner.report.crash import Crash, read_crash
from parity_runner.report.lead import lead
from parity_runner.report.tables import Table, Value, headline

_MAX_CAVEATS = 2
_MAX_CAVEAT_LENGTH = 150
_MAX_SENTENCE_LENGTH = 600


@dataclass(frozen=True)
class Afterwards:
    """Marks a summary that is not the sealed one."""

    file: str
    gates: str
    """As JSON."""
    sealed: Summary


@dataclass(frozen=True)
class Report:
    """What every format is made from."""

    header: Header
    summary: Summary
    paths: Collection[str] = ()
    """The bundle's files."""
    commands: BundleCommands = HERE
    afterwards: Afterwards | None = None
    crash: Crash | None = None

    @classmethod
    def of(cls, store: Store, summary: Summary, commands: BundleCommands = HERE) -> Self:
        paths = store.paths() if commands.bundle else ()
        return cls(read_header(store), summary, paths, commands, crash=read_crash(store, summary))

    @property
    def headline(self) -> str:
        if self.afterwards:
            return f"would be {headline(self.summary)} under gates chosen afterwards"
        return headline(self.summary)

    @cached_property
    def answer(self) -> Answer:
        spec, summary = self.header.experiment.spec, self.summary
        columns, rows, legend = arm_table(spec, summary)
        advice, step = advice_of(spec, summary, self.paths)
        if self.afterwards:
            advice = (
                f"The sealed verdict stands: {headline(self.afterwards.sealed)}. For a verdict under these gates, put "
                "them into the spec and run it again."
            )
        return Answer(
            sentence=shortened(lead(spec, summary), _MAX_SENTENCE_LENGTH),
            advice=advice,
            columns=columns,
            rows=rows,
            legend=legend,
            next_step=step,
            limits=[*_limits(summary)],
        )

    @property
    def next_command(self) -> str:
        if not self.afterwards:
            return self.commands.command(self.answer.next_step)
        return f"{self.commands.command('details')} --gates {shlex.quote(self.afterwards.file)}"


def answer_table(answer: Answer) -> Table:
    """For a format with room for the changes in a column."""
    has_changes = any(row.change for row in answer.rows)
    rows = [
        [
            Value(row.name),
            *[Value(row.change)] * has_changes,
            *(Value(text, column in row.alarming) for column, text in row_values(answer, row)),
        ]
        for row in answer.rows
    ]
    columns = ["arm", *["change"] * has_changes, RESULT, *answer.columns]
    return Table("Arms", answer.legend, columns, rows, 2 + has_changes)


def row_values(answer: Answer, row: ArmRow) -> list[tuple[str, str]]:
    return [(RESULT, row.result), *zip(answer.columns, row.figures, strict=True)]


def _limits(summary: Summary) -> Iterator[str]:
    clean = [arm for arm in summary.arms if arm.gating and arm.missed_fault_rate is not None]
    if clean and summary.verdict is Verdict.PASS:
        weakest = max(clean, key=lambda arm: arm.missed_fault_rate or 0)
        yield (
            f"With {counted(weakest.loaded_waves, 'batch')} tried, a fault that hits up to "
            f"{percent_bound(weakest.missed_fault_rate or 0)}% of batches could have been missed (95% confidence)."
        )
    if summary.verdict is Verdict.PASS and not summary.arms[1:] and not _has_a_reference(summary):
        yield "This Pass compares the server only with itself."
    gated = [arm for arm in summary.arms if arm.gating and arm.checks] if summary.verdict is Verdict.PASS else []
    unlike = [e.arm for e in summary.comparisons if e.references.mismatches and e.arm in {arm.name for arm in gated}]
    if unlike and any(arm.expect not in ("Exact", "Observe") for arm in summary.arms):
        yield f"Even alone, the output of {listed(dict.fromkeys(unlike), limit=3)} differs from the baseline's."
    untested: list[str] = [each.feature for arm in gated for each in arm.exercised if not each.shown]
    untested += (each.feature for arm in gated for each in arm.coverage if not each.checks)
    if untested:
        yield f"Not tested: {listed(dict.fromkeys(untested), limit=8)}."
    if summary.arms[1:] and any("latency" in cell.client_bound for cell in summary.cells):
        yield "The runner was short of CPU, which may have moved the latency ratio."
    caveats = _short_caveats(summary)
    for caveat in caveats[:_MAX_CAVEATS]:
        yield as_sentence(f"Caveat: {shortened(' '.join(caveat.split()), _MAX_CAVEAT_LENGTH)}")
    if more := caveats[_MAX_CAVEATS:]:
        yield f"The full report has {counted(len(more), 'more caveat')}."


def _has_a_reference(summary: Summary) -> bool:
    return any(each.against == REFERENCE for each in summary.comparisons)


def _short_caveats(summary: Summary) -> list[str]:
    """Those that restate a finding lose its reason's name, and those about a late runner are left out.

    A summary holds caveats only as text, so each is recognized by making it again from the findings and the cells. One
    that another release worded differently is shown as it is.
    """
    doubts = {finding_caveat(each): doubt_of(each) for each in summary.findings if not each.gating}
    late = {client_bound_caveat(arm.name, summary.cells) for arm in summary.arms}
    return [doubts.get(each, each) for each in summary.caveats if each not in late]
