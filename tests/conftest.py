"""Fixtures for every tier."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support", "tests.verdicts.table")

from tests.support.lab import Lab  # noqa: E402  (its assertions are rewritten only if imported now)


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[Lab]:
    with Lab(tmp_path) as lab:
        yield lab
