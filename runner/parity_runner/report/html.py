"""The report as one HTML file that needs no network."""

import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined

from parity_runner.phrases import printable
from parity_runner.report.tables import blocks_table, headline, sections, tables
from parity_runner.summary import Summary


def render_html(summary: Summary) -> str:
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
