"""The report as one HTML file that needs no network."""

import shlex
from collections.abc import Collection, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from parity_runner.mismatch import Mismatch
from parity_runner.phrases import printable
from parity_runner.records import Header
from parity_runner.report.tables import blocks_table, headline, sections, tables
from parity_runner.summary import Summary


def render_html(header: Header, summary: Summary, mismatches: Sequence[Mismatch], paths: Collection[str]) -> str:
    """`paths` are the bundle's files."""
    templates = Environment(
        loader=PackageLoader("parity_runner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(printable=printable, shell=shlex.join)
    return templates.get_template("report.html").render(
        summary=summary,
        headline=headline(summary),
        sections=sections(summary),
        tables=[*tables(summary), blocks_table(summary)],
        servers={block.arm: block.provenance for block in summary.blocks if block.provenance},
    )
