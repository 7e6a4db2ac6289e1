"""serve.sh under BusyBox, as in a server's container."""

import os
import shutil
import subprocess

import pytest

from parity_runner.devices import identify
from parity_runner.devices.probe import SCRIPTS
from parity_runner.local.hashing import hash_path
from parity_runner.pod.transcript import Transcript
from tests.devices.machine import NODE, Machine, card_line, gpu, ids


@pytest.fixture
def serve(busybox_tools, tmp_path):
    tools = shutil.copytree(busybox_tools, tmp_path / "tools", symlinks=True)
    for script in SCRIPTS.glob("*.sh"):
        shutil.copy(script, tools)

    def serve(path, **env):
        env = {"PATH": path, "PARITY_TURN": "0.0", "PARITY_ACCELERATOR": "cpu", "PARITY_HASH_PATHS": "", **env}
        command = [tools / "sh", tools / "serve.sh", tools / "true"]
        log = subprocess.run(command, env=env, capture_output=True, timeout=30, start_new_session=True).stdout
        transcript = Transcript("0.0")
        transcript.feed(b"".join(b"2026-01-01T00:00:00Z %s\n" % line for line in log.split(b"\n")))
        assert transcript.started, log
        return transcript

    return serve


def test_the_probe_sees_the_images_tool_and_the_arms_variables(serve, tmp_path):
    image = Machine(tmp_path / "image")
    image.nvidia(card_line(0), card_line(1))

    transcript = serve(image.path, PARITY_ACCELERATOR="nvidia", CUDA_VISIBLE_DEVICES="1")

    assert ids(identify("nvidia", NODE, "\n".join(transcript.probe))) == [gpu(1)]


@pytest.mark.parametrize("path", [os.defpath, "/nowhere"], ids=["the image's sha256sum", "busybox's"])
def test_a_pod_hashes_as_a_local_run_does(serve, tmp_path, path):
    files = Machine(tmp_path / "files")
    for name in ("model/b", "model/B", "model/a b", "model/a/z", "model/a.json", "model/.hidden", "model/é", "blobs/x"):
        files.write(name, name)
    (files.root / "model/file-link").symlink_to("../blobs/x")
    (files.root / "model/directory-link").symlink_to("../blobs")
    (files.root / "model/dangling").symlink_to("nothing")
    (files.root / "empty").mkdir()
    paths = [str(files.root / name) for name in ("model", "model/a b", "empty")]

    assert serve(path, PARITY_HASH_PATHS="\n".join(paths)).hashes == {each: hash_path(each) for each in paths}
