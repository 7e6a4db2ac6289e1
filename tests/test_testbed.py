"""The testbed's own promises: a cache that survives failures, and processes ended only by record."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testbed import cache, pids
from testbed.errors import TestbedError
from testbed.images import build_context
from testbed.model import outer_layers

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PARITY_CACHE", str(tmp_path / "cache"))


def test_a_half_finished_entry_is_built_again_from_nothing() -> None:
    def interrupted(directory: Path) -> None:
        (directory / "partial").touch()
        raise TestbedError("interrupted")

    with pytest.raises(TestbedError):
        cache.entry("tool", interrupted)
    directory = cache.entry("tool", lambda directory: (directory / "whole").touch())
    assert (directory / "whole").exists()
    assert not (directory / "partial").exists()


def test_concurrent_callers_build_an_entry_once() -> None:
    builds: list[Path] = []

    def build(directory: Path) -> None:
        builds.append(directory)
        time.sleep(0.1)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: cache.entry("tool", build), range(4))) == set(builds)
    assert len(builds) == 1


@needs_proc
def test_a_reused_process_id_is_left_alone(tmp_path: Path) -> None:
    record = tmp_path / "pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        pids.record(process.pid, record)
        assert pids.running(record) == process.pid
        record.write_text(f"{process.pid} 1")
        pids.kill(record)
        assert process.poll() is None


@needs_proc
def test_killing_does_not_wait_for_the_parent_to_collect(tmp_path: Path) -> None:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        pids.record(process.pid, tmp_path / "pid")
        pids.kill(tmp_path / "pid")
        assert process.poll() == -9


def test_only_files_that_reach_the_image_cause_a_rebuild(tmp_path: Path) -> None:
    for name in ("Dockerfile", "runner/a.py", "runner/__pycache__/a.pyc", "docs/a.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".dockerignore").write_text("*\n!runner\n!LICENSE*\n")
    names = [str(path.relative_to(tmp_path)) for path in build_context(tmp_path)]
    assert names == [".dockerignore", "Dockerfile", "runner/a.py"]


@pytest.mark.parametrize(("count", "layers"), [(1, [0]), (2, [0, 29]), (3, [0, 1, 29]), (30, [*range(30)])])
def test_a_cut_down_model_keeps_both_ends(count: int, layers: list[int]) -> None:
    assert outer_layers(count) == layers
