"""The report as Markdown, for a pull request or a CI job's summary."""

import re

from parity_runner.phrases import printable
from parity_runner.report.tables import Table, blocks_table, headline, sections, tables
from parity_runner.summary import Summary


def render_markdown(summary: Summary) -> str:
    parts = [f"# {_text(summary.name)}: {headline(summary)}", _text(summary.statement)]
    for heading, lines in sections(summary).items():
        parts += [f"## {heading}", "\n".join(f"- {_text(line)}" for line in lines)]
    for table in [*tables(summary), blocks_table(summary)]:
        parts += [f"## {table.title}", table.note, _table(table)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: Table) -> str:
    rule = ["---" if index < table.text_columns else "--:" for index in range(len(table.columns))]
    rows = [[f"**{_text(v.text)}**" if v.alarming else _text(v.text) for v in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.columns, rule, *rows])


def _text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~#!$@])", r"\\\1", " ".join(printable(text).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
