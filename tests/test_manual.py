"""The generated files and the manual keep up with the code."""

import re

import pytest

from parity_runner.spec.load import parse
from parity_runner.verdict import Reason
from testbed.generate import generated
from testbed.images import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def test_generated_files_match_the_models():
    stale = [path for path, text in generated().items() if (CHECKOUT / path).read_text() != text]
    assert stale == [], "run `make generate`"


def test_the_method_explains_every_reason():
    rows = re.findall(r"^\| (Fail|Inconclusive) \| `(\w+)` \|", (CHECKOUT / "docs/method.md").read_text(), re.MULTILINE)
    assert rows == [(reason.verdict, reason) for reason in Reason]


def test_the_manuals_experiments_and_the_examples_are_valid():
    texts = [text for page in PAGES for text in re.findall(r"```yaml\n(apiVersion.*?)```", page.read_text(), re.DOTALL)]
    texts += [example.read_text() for example in (CHECKOUT / "examples").rglob("*.yaml")]
    assert len(texts) >= 2
    assert [parse(text.encode(), "example").warnings for text in texts] == [()] * len(texts)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
