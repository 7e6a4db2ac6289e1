"""What serve.sh keeps from passing between arms, under BusyBox."""

import shutil
import subprocess

import pytest

from parity_runner.devices.probe import SCRIPTS
from parity_runner.pod.transcript import Transcript


@pytest.fixture
def serve(busybox_tools, tmp_path):
    tools = shutil.copytree(busybox_tools, tmp_path / "tools", symlinks=True)
    for script in SCRIPTS.glob("*.sh"):
        shutil.copy(script, tools)

    def serve(script, **env):
        env = {"PATH": str(tools), "PARITY_TURN": "0.0", "PARITY_ACCELERATOR": "cpu", **env}
        command = [tools / "sh", tools / "serve.sh", tools / "sh", "-c", script]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, timeout=60, start_new_session=True)
        transcript = Transcript("0.0")
        transcript.feed(b"".join(b"2026-01-01T00:00:00Z %s\n" % line for line in done.stdout.split(b"\n")))
        assert transcript.started, done.stdout
        return transcript

    return serve


@pytest.mark.parametrize(("own", "is_refused"), [({"X": "a=b c"}, True), ({"X": "a"}, False), ({}, False)])
def test_another_arms_variable_must_not_come_from_the_image(serve, own, is_refused):
    problem = serve("true", PARITY_NOT_INHERITED="W=1\nX=a=b c", **own).problem

    assert "another arm sets X" in problem if is_refused else problem is None


def test_a_turn_leaves_in_shared_memory_only_what_it_found_there(serve, tmp_path):
    (shm := tmp_path / "shm").mkdir()
    (shm / "staged model").touch()
    (tmp_path / "turn").write_text("0.0")

    leaves = "mkdir shm/.pool && touch shm/.pool/0 shm/staged 'shm/-a b' && printf 1.0 >turn"
    serve(leaves, PARITY_TURN_FILE="turn", PARITY_BLOCK="0", PARITY_SHM=str(shm))

    assert [each.name for each in shm.iterdir()] == ["staged model"]
