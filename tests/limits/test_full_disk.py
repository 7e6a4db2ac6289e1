"""A full disk loses nothing that was stored, seals nothing, and leaves a run to resume."""

import shutil
import subprocess

import pytest

from parity_runner.bundle.store import Store
from parity_runner.sealing.verify import verify
from tests.support import bundles
from tests.support.cli import COULD_NOT_RUN
from tests.support.specs import arm, experiment, fault


@pytest.fixture
def disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


def fill(disk, leaving):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


def test_a_run_resumes_from_a_disk_that_filled_in_a_block_and_again_in_sealing(lab, disk):
    out = disk / "bundle"
    document = experiment(arm("a", fault("flip-token:batch=2,start=1")))
    stored = {}
    # A file takes at least one page. Seven hold the first checked wave, and 22 more hold all but the report.
    for pages in (7, 22):
        fill(disk, pages * 4096)
        lab.run(document, out=str(out)).assert_error(COULD_NOT_RUN, "No space left", "run the same command again")
        earlier, stored = stored, bundles.contents(out)
        assert earlier.items() <= stored.items()
        assert "manifest.json" not in stored
        assert ("ending.json" in stored) == (pages == 22)
    (disk / "filler").unlink()

    lab.run(document, out=str(out)).assert_verdict("Fail", "BatchDependent")
    evidence = {path: data for path, data in stored.items() if path.startswith("blocks/")}
    assert evidence.items() <= bundles.contents(out).items()
    assert verify(Store(str(out))).confirmed
