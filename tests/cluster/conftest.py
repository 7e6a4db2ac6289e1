"""One installation serves all tests in a cluster. `make test` starts two clusters around them, and the mark
`second_cluster` divides the files so that both take about as long. Only the first has the llama image."""

import os

import pytest

from testbed import model
from testbed.installation import installed
from testbed.state import VARIABLE
from tests.support.pods import Submitted, scripted_volume


@pytest.fixture(scope="session")
def installation():
    if VARIABLE not in os.environ:
        pytest.skip("not inside the test cluster; run `make test`")
    with installed() as site:
        site.offer_directory("models", model.gguf(2).parent)
        yield site


@pytest.fixture(scope="session")
def scripted(installation):
    with scripted_volume(installation) as directory:
        yield directory


@pytest.fixture(scope="session")
def site(installation, scripted):
    return installation


@pytest.fixture
def submit(site, tmp_path):
    submitted = []

    def submit(manifest, where=site):
        submitted.append(Submitted(where, manifest, tmp_path))
        return submitted[-1]

    yield submit
    for each in submitted:
        each.delete()
    for each in submitted:
        each.left_nothing()
