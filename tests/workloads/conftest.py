"""A dataset for the tests that need one."""

import pytest


@pytest.fixture(autouse=True)
def sums(tmp_path):
    """Four sums, which come to 3, 5, 7 and 9, beside the spec."""
    rows = "".join(f"What is {n}+{n + 1}?,{2 * n + 1}\n" for n in range(1, 5))
    (path := tmp_path / "sums.csv").write_text(f"question,answer\n{rows}")
    return path
