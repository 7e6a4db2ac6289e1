"""One installation on the real cluster serves all of these tests. `make test` starts the cluster around them."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from testbed import model
from testbed.installation import installed
from testbed.state import VARIABLE
from tests.support.pods import SCRIPTED_VOLUME, Submitted
from tests.support.specs import SCRIPTED_SERVER


@pytest.fixture(scope="session")
def site():
    if VARIABLE not in os.environ:
        pytest.skip("not inside the test cluster; run `make test`")
    with installed() as site, tempfile.TemporaryDirectory() as scripted:
        shutil.copytree(SCRIPTED_SERVER.parent, scripted, dirs_exist_ok=True)
        for path in (Path(scripted), *Path(scripted).iterdir()):
            path.chmod(0o755)
        site.offer_directory(SCRIPTED_VOLUME, Path(scripted))
        site.offer_directory("models", model.gguf(2).parent)
        yield site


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
