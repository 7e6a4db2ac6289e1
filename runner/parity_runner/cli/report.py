"""`parity report`, and how the other commands show a result."""

import hashlib
import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from parity_runner.base.errors import BadInput
from parity_runner.base.streams import failure_of
from parity_runner.bundle.reader import Unreadable, read_full_header, read_mismatches, require
from parity_runner.bundle.search import is_a_search
from parity_runner.bundle.store import Store
from parity_runner.cli.search import report_search
from parity_runner.formats import layout
from parity_runner.formats.fleet import Rollup
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.summary import Summary
from parity_runner.report.advice import HERE, BundleCommands
from parity_runner.report.answer import Afterwards, Report
from parity_runner.report.csv import csv_lines
from parity_runner.report.details import print_details
from parity_runner.report.fleet import print_rollup, render_rollup_html
from parity_runner.report.html import render_html
from parity_runner.report.junit import render_junit
from parity_runner.report.markdown import render_markdown
from parity_runner.report.screen import print_answer
from parity_runner.report.terminal import standard_output
from parity_runner.report.yaml import yaml_of
from parity_runner.sealing.afterwards import judge_by


def command(arguments: Namespace) -> int:
    store = Store(arguments.bundle)
    form = "json" if arguments.json else arguments.format
    if arguments.gates is not None:
        _show_by_other_gates(store, form, arguments)
    elif store.is_plain(layout.ROLLUP) and store.get(layout.ROLLUP) is not None:
        _show_rollup(store, form, verbose=arguments.verbose)
    elif is_a_search(store):
        report_search(store, form, arguments.bundle, verbose=arguments.verbose)
    elif form == "csv":
        # Nobody waits for the rest of a large bundle after `| head`.
        lines = takewhile(lambda _: not failure_of(sys.stdout), csv_lines(store))
        sys.stdout.buffer.writelines(line.encode() for line in lines)
    else:
        summary = require(store, layout.SUMMARY, Summary)
        if form == "json":
            # Encoding it again would add this release's fields to an older summary, and drop a newer one's.
            sys.stdout.buffer.writelines(store.chunks(layout.SUMMARY))
        else:
            report = Report.of(store, summary, HERE if form == "html" else BundleCommands(arguments.bundle))
            _render(store, report, form, [*read_mismatches(store)] if form == "html" else [], arguments)
    return 0


def show(store: Store, summary: Summary, commands: BundleCommands, arguments: Namespace) -> None:
    """A result that was just sealed."""
    if arguments.json:
        sys.stdout.buffer.write(summary.encoded())
    else:
        _render(store, Report.of(store, summary, commands), "table", [], arguments)


def _render(store: Store, report: Report, form: str, mismatches: Sequence[Mismatch], arguments: Namespace) -> None:
    if form == "table":
        print_answer(report, has_details=arguments.verbose)
        if arguments.verbose:
            (console := standard_output()).print()
            print_details(report, console)
    elif form == "html":
        sys.stdout.buffer.write(render_html(report, mismatches).encode())
    elif form == "junit":
        sys.stdout.buffer.write(render_junit(report.summary, report.header).encode())
    else:
        sys.stdout.buffer.write(_markdown(store, report).encode())


def _markdown(store: Store, report: Report) -> str:
    manifest = store.get(layout.MANIFEST) if store.is_plain(layout.MANIFEST) else None
    spec = None
    # A spec of another release may not be one that this release can run.
    with suppress(Unreadable):
        spec = yaml_of(read_full_header(store).experiment.model_dump(mode="json", exclude_defaults=True))
    return render_markdown(report, hashlib.sha256(manifest).hexdigest() if manifest else None, spec)


def _show_by_other_gates(store: Store, form: str, arguments: Namespace) -> None:
    if form in ("junit", "csv"):
        raise BadInput(
            f"--gates: {form} cannot say that they were chosen afterwards; use table, markdown, html or --json"
        )
    header, analysis = judge_by(store, arguments.gates)
    sealed = require(store, layout.SUMMARY, Summary)
    gates = header.experiment.spec.gates.model_dump(mode="json", exclude_defaults=True)
    if form == "json":
        # With no verdict at the top, a program that reads a summary cannot take this for one.
        stands = {"sealedVerdict": sealed.verdict, "sealedReasons": sealed.reasons}
        print(json.dumps(stands | {"gatesChosenAfterwards": gates, "wouldBe": analysis.summary.plain()}, indent=2))
    else:
        afterwards = Afterwards(arguments.gates, json.dumps(gates), sealed)
        report = Report.of(store, analysis.summary, BundleCommands(arguments.bundle))
        report = replace(report, header=header, afterwards=afterwards)
        _render(store, report, form, analysis.mismatches, arguments)


def _show_rollup(store: Store, form: str, *, verbose: bool) -> None:
    rollup = require(store, layout.ROLLUP, Rollup)
    if form == "json":
        sys.stdout.buffer.writelines(store.chunks(layout.ROLLUP))
    elif form == "table":
        print_rollup(rollup, verbose=verbose)
    elif form == "html":
        sys.stdout.buffer.write(render_rollup_html(rollup).encode())
    else:
        raise BadInput(
            f"--format: a run's roll-up has no {form}; use table, html or --json, or name one of its bundles"
        )
