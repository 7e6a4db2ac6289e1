"""The report as Markdown, to publish or to paste into a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from parity_runner.base.wording import counted, printable
from parity_runner.report.answer import Report, answer_table
from parity_runner.report.breakdown import breakdown_table
from parity_runner.report.devices import card_tables
from parity_runner.report.distance import detail_lines, full_table, notes, reference_lines, shown_distances
from parity_runner.report.divergences import mismatch_lines, top_mismatches
from parity_runner.report.limitations import limitations
from parity_runner.report.ratios import ratio_tables
from parity_runner.report.repro.bug_report import code_block
from parity_runner.report.scores import score_tables, shown_replies
from parity_runner.report.setup import Fact, distinct_starts, experiment_facts
from parity_runner.report.tables import Table, blocks_table, sections, tables

MAX_BYTES = 65_000
"""GitHub refuses a comment of more than 65,536 characters. The rest is room for a line of the poster's own."""

_MAX_ROWS = 100
_MAX_PLACES = 5
_MAX_REPLIES, _REPLY_WIDTH = 6, 300
_NOTE_BYTES = 600
_WORD = re.compile(r"([^\s|`]+)")
_LINKABLE = re.compile(r"://|www\.|@|#\d|:\w+:|\.[a-z]{2,}/", re.IGNORECASE)

_Section = tuple[str, list[str]]
"""A heading and its paragraphs."""


def render_markdown(report: Report, manifest_sha256: str | None = None, spec: str | None = None) -> str:
    """A section that would not fit is left out and named, so the most important come first. `spec` is YAML."""
    answer = report.answer
    table, is_this_page = answer_table(answer), answer.next_step == "publish" and not report.afterwards
    parts = [
        f"# {markdown_text(report.summary.name)}: {markdown_text(report.headline)}",
        f"{markdown_text(answer.sentence)} {markdown_text(answer.advice)}",
        *_crash(report),
        markdown_table(table),
        markdown_text(" ".join([table.note, *answer.limits])),
        "Next:",
        fenced([[report.commands.command("verify") if is_this_page else report.next_command]], "sh"),
    ]
    rendered = [(title, [f"## {title}", *body]) for title, body in _open_sections(report, manifest_sha256) if body]
    rendered += [
        (title, [f"<details><summary>{title}</summary>", *body, "</details>"])
        for title, body in _folded_sections(report, spec)
        if body
    ]
    left_out = []
    for title, body in rendered:
        if len("\n\n".join([*parts, *body]).encode()) <= MAX_BYTES - _NOTE_BYTES:
            parts += body
        else:
            left_out.append(title)
    if left_out:
        parts.append(f"Too long for a comment, and left to the bundle's `report.html`: {', '.join(left_out)}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _crash(report: Report) -> list[str]:
    if report.crash is None:
        return []
    return [markdown_text(report.crash.heading), fenced([report.crash.lines])]


def _open_sections(report: Report, manifest_sha256: str | None) -> Iterator[_Section]:
    header, summary = report.header, report.summary
    yield _table(breakdown_table(header.experiment.spec, summary))
    facts = [*experiment_facts(header, summary)]
    if manifest_sha256:
        facts.append(("Manifest SHA-256", manifest_sha256))
    if report.afterwards:
        facts.append(("Gates chosen afterwards", report.afterwards.gates))
    starts = distinct_starts(header, summary)
    shared = [fact for fact in starts[0].facts if all(fact in each.facts for each in starts)] if starts else []
    setup = [_facts([*shared, *facts]), *map(markdown_text, reference_lines(summary, header))]
    for start in starts:
        again = f", as in block {start.block}" * (sum(each.arm == start.arm for each in starts) > 1)
        command = fenced([[start.command]], "sh") if start.command else "It was running already."
        setup += [f"**{markdown_text(start.arm)}**{again}", command, _facts(f for f in start.facts if f not in shared)]
    yield "Setup", setup
    lines = [
        f"**{topic}.** {markdown_text(' '.join(own))}"
        for topic, own in limitations(header.experiment.spec, summary).items()
    ]
    lines += (f"**Caveat.** {markdown_text(each)}" for each in summary.caveats[:_MAX_ROWS])
    yield "Limitations", ["\n".join(f"- {line}" for line in lines)]


def _folded_sections(report: Report, spec: str | None) -> Iterator[_Section]:
    header, summary = report.header, report.summary
    if spec:
        usage = "Save it as `experiment.yaml`, and run `parity run experiment.yaml`. Secrets are masked."
        yield "Spec", [usage, fenced([[printable(spec).rstrip()]], "yaml")]
    prose = sections(summary)
    for heading in ("Findings", "Arms", "Forensics"):
        yield heading, [_list(prose[heading])] if heading in prose else []
    if shown := top_mismatches(summary):
        yield "Divergences", ["Examples; `mismatches.jsonl` has them all.", fenced([*map(mismatch_lines, shown)])]
    if replies := shown_replies(summary, _MAX_REPLIES):
        yield "Failing replies", [fenced([each.lines(_REPLY_WIDTH) for each in replies])]
    if distances := shown_distances(summary):
        parts = [markdown_table(full_table(distances)), markdown_text(" ".join(notes(distances, header)))]
        if details := [lines for each in distances if (lines := detail_lines(each, _MAX_PLACES))]:
            parts += ["The tail, the trend, and the worst places with each side's likeliest token:", fenced(details)]
        yield "Distance", parts
    for table in [
        *tables(summary),
        *score_tables(summary),
        *card_tables(summary, _MAX_ROWS),
        *ratio_tables(summary, _MAX_ROWS),
        blocks_table(summary),
    ]:
        yield _table(table)


def _table(table: Table) -> _Section:
    if not table.rows:
        return table.title, []
    more = f" `report.html` has {counted(len(rest), 'more row')}." if (rest := table.rows[_MAX_ROWS:]) else ""
    return table.title, [markdown_table(replace(table, rows=table.rows[:_MAX_ROWS])), markdown_text(table.note) + more]


def _list(lines: Sequence[str]) -> str:
    more = [f"And {len(rest):,} more."] if (rest := lines[_MAX_ROWS:]) else []
    return "\n".join(f"- {markdown_text(line)}" for line in [*lines[:_MAX_ROWS], *more])


def _facts(facts: Iterable[Fact]) -> str:
    return "\n".join(f"- {label}: {markdown_text(value)}" for label, value in facts)


def fenced(paragraphs: Sequence[Sequence[str]], language: str = "text") -> str:
    return code_block("\n\n".join("\n".join(lines) for lines in paragraphs), language)


def markdown_table(table: Table) -> str:
    rule = ["---" if index < table.text_columns else "--:" for index in range(len(table.columns))]
    rows = [
        [f"**{markdown_text(v.text)}**" if v.alarming else markdown_text(v.text) for v in row] for row in table.rows
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [map(markdown_text, table.columns), rule, *rows])


def markdown_text(text: str) -> str:
    """GitHub and GitLab turn addresses and mentions into links even when escaped, but never inside a code span."""
    pieces = _WORD.split(" ".join(printable(text).split()))
    return "".join(f"`{piece}`" if _LINKABLE.search(piece) else _escaped(piece) for piece in pieces)


def _escaped(text: str) -> str:
    escaped = re.sub(r"([\\*_\[\]|~#!$])", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("`", "&#96;")
