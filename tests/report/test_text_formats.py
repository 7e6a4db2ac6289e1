"""The terminal, Markdown and JUnit."""

import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from parity_runner.report.junit import render_junit
from parity_runner.report.markdown import render_markdown
from parity_runner.report.terminal import print_summary
from tests.report.samples import MARKUP, STEERING, changed


def render_terminal(summary):
    console = Console(file=io.StringIO(), width=200, color_system=None)
    print_summary(summary, console)
    return console.file.getvalue()


def junit_text(summary):
    return "".join(ElementTree.fromstring(render_junit(summary).encode()).itertext())


FORMATS = pytest.mark.parametrize("render", [render_terminal, render_markdown, junit_text])


@FORMATS
def test_ratios_come_with_their_intervals_and_divergences_line_up(two_arms, render):
    ratio = {"cell": two_arms.summary.cells[0].id, "estimate": 1.23, "low": 1.11, "high": 1.37}
    text = render(changed(two_arms.summary, comparisons=two_arms.timed(ratio)))
    alone, loaded, *_ = (line for line in text.splitlines() if "▸" in line)

    assert re.search(r"1\.23 .*1\.11(-| to )1\.37", text)
    assert "token 3, confident flip, margin 2" in text
    assert (alone.split(",")[0].strip(), loaded.split(",")[0].strip()) == ("alone", "with 3 others")
    assert alone.index("▸") == loaded.index("▸")


def test_the_terminal_keeps_to_a_few_ratios_and_the_slow_one_is_among_them(two_arms):
    comparisons = two_arms.timed(*[{}] * 99, {"limit": 0.05, "outcome": "Slower"})
    text = render_terminal(changed(two_arms.summary, comparisons=comparisons))

    assert text.count("broken / sound") == 6
    assert re.search("matrix/c99 .* Slower", text)
    assert "94 more rows" in text


@FORMATS
def test_what_a_server_said_cannot_steer_the_display(hostile, render):
    text = render(hostile.summary)

    assert not STEERING.search(text)
    assert r"=1+1\x1b[2J\x00\u202e\u200f\n" in text


@FORMATS
def test_a_lone_surrogate_is_shown_as_an_escape(two_arms, render):
    findings = [changed(two_arms.summary.findings[0], message="half \ud83d")]

    assert "ud83d" in render(changed(two_arms.summary, findings=findings)).encode().decode()
    assert r"half \ud83d" in two_arms.page(findings=findings)


def test_markdown_makes_no_markup_and_no_link_of_what_a_server_said(hostile):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(hostile.summary))
    inline = [token for block in blocks for token in block.children or ()]
    prose = " ".join(token.content for token in inline if token.type == "text")

    assert [block.type for block in blocks if block.type in ("fence", "html_block")] == ["fence"]
    assert {token.type for token in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"://|www\.|@", prose)
    assert {"http://x.test/", "www.x.test", "a@x.test"} <= {token.content for token in inline}
    assert MARKUP.split()[0] in prose
    assert "|`*b*" in prose
