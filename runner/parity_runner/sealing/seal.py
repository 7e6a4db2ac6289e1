"""Seals a bundle: analyses the records, writes the summary and the report, and then the manifest."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from html import escape

from parity_runner.analysis import analyse
from parity_runner.analysis.evidence.stages import series_of
from parity_runner.base.clock import timestamp
from parity_runner.base.errors import CouldNotRun
from parity_runner.base.wording import printable
from parity_runner.bundle.manifest import Sign, write_manifest
from parity_runner.bundle.reader import read, read_attempts, read_header, read_plan, refusing_unknown, require
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.answer import Answer
from parity_runner.formats.fields import FORMAT_VERSION
from parity_runner.formats.records import ExperimentEnd
from parity_runner.formats.summary import Summary
from parity_runner.report.answer import Report
from parity_runner.report.html import render_html
from parity_runner.report.repro.files import repro_files
from parity_runner.report.tables import headline

_ADVICE = f"{layout.SUMMARY} has the whole result. Please report this as a bug, with the bundle."


@dataclass(frozen=True)
class Sealed:
    summary: Summary
    manifest_sha256: str


def seal(store: Store, error: str | None, series: int = 0, sign: Sign | None = None) -> Sealed:
    """`error` says why the experiment ended early. Sealing a sealed bundle changes nothing."""
    if (manifest := store.get(layout.MANIFEST)) is None:
        manifest = _write(store, ExperimentEnd(error=error, series=series, sealed_at=timestamp()), sign)
    return Sealed(require(store, layout.SUMMARY, Summary), hashlib.sha256(manifest).hexdigest())


def seal_as_it_is(store: Store, sign: Sign | None) -> Sealed:
    """For a bundle whose own sealing failed, or never came."""
    if store.get(layout.MANIFEST) is not None:
        return seal(store, None)
    with refusing_unknown(store):
        header = read_header(store)
        attempts = read_attempts(store, plan := read_plan(store, header))
        # A sealing that failed may have stored why the experiment ended.
        ending = read(store, layout.ENDING, ExperimentEnd)
    series = max([ending.series if ending else 0, *(each.claim.series for each in attempts)])
    last = [each for each in attempts if each.claim.series == series]
    is_whole = not series_of(header.experiment.spec, plan, last).unfinished
    error = ending.error if ending else None
    return seal(store, error or (None if is_whole else "it was sealed before all its blocks had run"), series, sign)


def answer_of(store: Store, summary: Summary) -> Answer | None:
    """It only shows the evidence, so a fault in making it must not cost the verdict."""
    try:
        return Report(read_header(store), summary, store.paths()).answer
    except Exception:
        return None


def _write(store: Store, ending: ExperimentEnd, sign: Sign | None) -> bytes:
    with refusing_unknown(store):
        header = read_header(store)
        attempts = read_attempts(store, plan := read_plan(store, header))
        analysis = analyse(header, plan, attempts, ending)
    store.put(layout.ENDING, ending.encoded())
    store.put(layout.SUMMARY, analysis.summary.encoded())
    store.put(layout.MISMATCHES, b"".join(each.model_dump_json().encode() + b"\n" for each in analysis.mismatches))
    summary = analysis.summary
    _put_rendered(
        store,
        lambda: repro_files(store, header.experiment.spec, attempts, summary.findings),
        lambda cause: {layout.NOT_SHRUNK: f"# Not shrunk\n\nThe files could not be rendered ({cause}). {_ADVICE}\n"},
    )
    _put_rendered(
        store,
        lambda: {layout.REPORT: render_html(Report.of(store, summary), analysis.mismatches)},
        lambda cause: {layout.REPORT: _bare_page(summary, cause)},
    )
    return write_manifest(store, sign, FORMAT_VERSION)


def _put_rendered(store: Store, render: Callable[[], dict[str, str]], instead: Callable[[str], dict[str, str]]) -> None:
    """These files only show the evidence, so a fault in rendering them must not cost the verdict."""
    try:
        files = {path: text.encode() for path, text in render().items()}
    except CouldNotRun:
        raise  # The store failed, and sealing can be tried again.
    except Exception as error:
        files = {path: text.encode() for path, text in instead(type(error).__name__).items()}
    for path, data in files.items():
        store.put(path, data)


def _bare_page(summary: Summary, cause: str) -> str:
    title, statement = (escape(printable(each)) for each in (f"{summary.name}: {headline(summary)}", summary.statement))
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>\n<h1>{title}</h1>\n'
        f"<p>{statement}</p>\n<p>The full report could not be rendered ({cause}). {_ADVICE}</p>\n</html>\n"
    )
