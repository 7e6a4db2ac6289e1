"""The quick cases of `make chaos`."""

import pytest

from tests.chaos.cases import CASES
from tests.chaos.play import Stage

pytestmark = pytest.mark.cluster


@pytest.mark.timeout(600)
def test_experiments_end_as_documented_after_a_fault(site, scripted, tmp_path):
    quick = [case for case in CASES if case.quick]
    results = list(Stage(site, scripted, tmp_path).play(quick))
    broken = [f"{result.case}\n  {result.problem}" for result in results if result.problem]
    assert not broken, "\n".join(broken)
    assert len(results) == len(quick)
