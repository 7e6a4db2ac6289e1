"""One finished experiment that many tests read, since each run costs seconds."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.check.conftest import scripted, serve
from tests.support.cli import PARITY, Result
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, arm, experiment, matrix

__all__ = ["scripted", "serve"]


@pytest.fixture(scope="session")
def abba(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Lab, Result]]:
    """A sound baseline against an arm whose token 3 changes in a batch. Do not change its files."""
    with Lab(tmp_path_factory.mktemp("abba")) as lab:
        arms = arm("sound"), arm("broken", BATCH_DEPENDENT)
        # The real executable has a hash seed of its own, so verifying shows that no result depends on it.
        yield lab, lab.run(experiment(*arms, workloads=[matrix(concurrency=(1, 4))]), program=PARITY)


@pytest.fixture
def bundle(abba: tuple[Lab, Result], tmp_path: Path) -> Path:
    """A copy of that experiment's bundle."""
    return shutil.copytree(abba[0].bundle, tmp_path / "copy")
