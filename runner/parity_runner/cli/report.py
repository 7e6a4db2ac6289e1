"""`parity report`."""

import sys
from argparse import Namespace

from parity_runner.bundle import layout
from parity_runner.bundle.evidence import require
from parity_runner.bundle.store import Store
from parity_runner.report.junit import render_junit
from parity_runner.report.markdown import render_markdown
from parity_runner.report.terminal import print_summary, standard_output
from parity_runner.summary import Summary


def command(arguments: Namespace) -> int:
    show(
        require(Store(arguments.bundle), layout.SUMMARY, Summary),
        "json" if arguments.json else arguments.format,
    )
    return 0


def show(summary: Summary, form: str) -> None:
    if form == "table":
        print_summary(summary, standard_output())
    elif form == "json":
        sys.stdout.buffer.write(summary.encoded())
    else:
        sys.stdout.buffer.write({"markdown": render_markdown, "junit": render_junit}[form](summary).encode())
