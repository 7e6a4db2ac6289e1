"""Seals a bundle: analyses the records, writes the summary and the report, and then the manifest."""

import hashlib
from dataclasses import dataclass

from parity_runner.analysis import analyse
from parity_runner.base.clock import timestamp
from parity_runner.bundle.manifest import Sign, write_manifest
from parity_runner.bundle.reader import read_attempts, read_header, read_plan, refusing_unknown, require
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.fields import FORMAT_VERSION
from parity_runner.formats.records import ExperimentEnd
from parity_runner.formats.summary import Summary
from parity_runner.report.html import render_html
from parity_runner.report.repro.files import repro_files


@dataclass(frozen=True)
class Sealed:
    summary: Summary
    manifest_sha256: str


def seal(store: Store, error: str | None, series: int = 0, sign: Sign | None = None) -> Sealed:
    """`error` says why the experiment ended early. Sealing a sealed bundle changes nothing."""
    if (manifest := store.get(layout.MANIFEST)) is None:
        manifest = _write(store, ExperimentEnd(error=error, series=series, sealed_at=timestamp()), sign)
    return Sealed(require(store, layout.SUMMARY, Summary), hashlib.sha256(manifest).hexdigest())


def _write(store: Store, ending: ExperimentEnd, sign: Sign | None) -> bytes:
    with refusing_unknown(store):
        header = read_header(store)
        attempts = read_attempts(store, plan := read_plan(store, header))
        analysis = analyse(header, plan, attempts, ending)
    store.put(layout.ENDING, ending.encoded())
    store.put(layout.SUMMARY, analysis.summary.encoded())
    store.put(layout.MISMATCHES, b"".join(each.model_dump_json().encode() + b"\n" for each in analysis.mismatches))
    for path, text in repro_files(store, header.experiment.spec, attempts, analysis.summary.findings).items():
        store.put(path, text.encode())
    store.put(layout.REPORT, render_html(header, analysis.summary, analysis.mismatches, store.paths()).encode())
    return write_manifest(store, sign, FORMAT_VERSION)
