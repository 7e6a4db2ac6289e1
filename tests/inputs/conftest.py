"""One passing bundle that many tests copy, since each run costs seconds."""

import shutil

import pytest

from tests.support.lab import Lab
from tests.support.specs import arm, experiment


@pytest.fixture(scope="session")
def passing(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("passing")) as lab:
        lab.run(experiment(arm("a"), arm("b"), compare=["tokens", "text", "logprobs"])).assert_verdict("Pass")
        return lab.bundle


@pytest.fixture
def bundle(passing, tmp_path):
    return shutil.copytree(passing, tmp_path / "bundle")
