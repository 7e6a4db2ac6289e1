"""Each probe runs as it does locally, under the system's sh, and as it does in a pod, under BusyBox."""

import shutil
import subprocess
from pathlib import Path

import pytest

from testbed import debian
from testbed.errors import TestbedError
from tests.devices.machine import Machine


@pytest.fixture(scope="session")
def busybox_tools(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not shutil.which("busybox"):
        try:
            debian.require(["busybox-static"])
        except TestbedError as error:
            pytest.skip(f"BusyBox is neither installed nor installable: {error}")
    busybox = shutil.which("busybox")
    tools = tmp_path_factory.mktemp("tools")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        (tools / applet).symlink_to(busybox)
    return tools


@pytest.fixture(scope="session")
def system_tools(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A PATH without the real nvidia-smi, should this machine have one."""
    tools = tmp_path_factory.mktemp("system")
    for name in ("cat", "grep", "head", "ls", "sed", "timeout", "uname"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    return tools


@pytest.fixture(params=["sh", "busybox"])
def machine(request: pytest.FixtureRequest, tmp_path: Path) -> Machine:
    if request.param == "sh":
        return Machine(tmp_path, path=str(request.getfixturevalue("system_tools")))
    tools = request.getfixturevalue("busybox_tools")
    return Machine(tmp_path, (str(tools / "sh"),), str(tools))
