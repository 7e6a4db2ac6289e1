"""A sealed bundle as the report's tests use it, and variations that would take too long to run."""

import csv
import io
import re
from html import unescape

from markdown_it import MarkdownIt
from rich.console import Console

from parity_runner.bundle.reader import read_header, read_mismatches, require
from parity_runner.bundle.store import Store
from parity_runner.formats.summary import Count, Summary
from parity_runner.report.answer import Report
from parity_runner.report.details import print_details
from parity_runner.report.html import render_html
from tests.support.cli import parity

MARKUP = "</svg><script>ran=1</script><img src=//127.0.0.1:9/ onerror=ran=1>"
HOSTILE = f"=1+1\x1b[2J\x00\u202e\u200f\n```\n{MARKUP}]]> [a](b) http://x.test/ www.x.test a@x.test |`*b*"
STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200f\u202e\ud800-\udfff]")
DISTANCE = {"name": "d", "distance": {"inputTokens": [16], "outputTokens": 16, "sequences": 8}}


def changed(document, **fields):
    return document.model_copy(update=fields)


def words(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def lead(page):
    return words(re.search(r'<p class="lead">(.*?)</p>', page)[1])


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def details(report, width=200):
    """What --verbose adds."""
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_details(report, console)
    return console.file.getvalue()


def markup_in(markdown):
    """The kinds of inline element, and the raw HTML other than the folds."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    raw = [block.content for block in blocks if block.type == "html_block"]
    folds = re.compile(r"<details><summary>[\w ]+</summary>\n|</details>\n")
    kinds = {token.type for block in blocks for token in block.children or ()}
    return kinds - {"text", "code_inline", "strong_open", "strong_close"} | {e for e in raw if not folds.fullmatch(e)}


class Sample:
    def __init__(self, bundle):
        store = Store(str(bundle))
        self.bundle = bundle
        self.header = read_header(store)
        self.summary = require(store, "summary.json", Summary)
        self.mismatches = list(read_mismatches(store))

    def report(self, form):
        result = parity("report", self.bundle, "--format", form, "--verbose")
        assert (result.status, result.stderr) == (0, ""), result
        return result.stdout

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.report("csv"))))

    def varied(self, *, gates=None, paths=(), **fields):
        """With these fields of the summary and of the spec's gates changed."""
        experiment = self.header.experiment
        spec = changed(experiment.spec, gates=changed(experiment.spec.gates, **gates or {}))
        header = changed(self.header, experiment=changed(experiment, spec=spec))
        return Report(header, changed(self.summary, **fields), paths)

    def page(self, *, listed=None, **fields):
        return render_html(self.varied(**fields), self.mismatches if listed is None else listed)

    def cell(self, width, mismatches=0, checks=100, length=16, **fields):
        return changed(
            self.summary.cells[0],
            id=f"matrix/in{length}-out12-c{width}",
            params={"inputTokens": length, "outputTokens": 12, "concurrency": width},
            concurrency=width,
            outputs=Count(checks=checks, mismatches=mismatches),
            **{"achieved_concurrency": width, **fields},
        )

    def distance(self, arm):
        return next(each.distance for each in self.summary.comparisons if each.arm == arm and each.distance)

    def with_paths(self, arm, **fields):
        """The comparisons, with these fields changed in every path of the arm's distance."""
        found = self.distance(arm)
        edited = changed(found, **fields, paths=[changed(path, **fields) for path in found.paths])
        return [changed(each, distance=edited) if each.distance is found else each for each in self.summary.comparisons]

    def timed(self, *ratios):
        """The comparisons, with a ratio for each of these sets of fields."""
        (comparison,) = self.summary.comparisons
        timing = [changed(comparison.timing[0], **{"cell": f"matrix/c{n}", **each}) for n, each in enumerate(ratios)]
        return [changed(comparison, timing=timing)]
