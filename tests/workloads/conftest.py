"""A dataset for the tests that need one."""

import pytest

from tests.support.workloads import SUMS_CSV


@pytest.fixture(autouse=True)
def sums(tmp_path):
    """Four sums, which come to 3, 5, 7 and 9, beside the spec."""
    (path := tmp_path / "sums.csv").write_text(SUMS_CSV)
    return path
