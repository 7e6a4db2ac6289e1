"""One node's RNGD cards as /dev and sysfs show them, and the faults that can be planted in them.

A card is in use for as long as a process has a lock on the device file of its cores.
"""

import fcntl
import os
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from testbed.accelerators.kinds import DEVICES_PER_NODE, PLUGIN
from testbed.state import State

IdentityFault = Literal["unreadable", "changing"]

PARTS = ("mgmt", "pe0-3", "pe4-7")
_SENSOR = "device/hwmon/hwmon0/temp1_input"
_FACTS = {
    "fw_version": "2026.3.0",
    "version": "2026.3.1",
    "device_state": "0",
    "throttle_reason": "Throttle reason = 0x00000000",
    _SENSOR: "41000",
}


def plant(state: State, pods: str, fault: IdentityFault) -> None:
    """For pods whose name begins with `pods`, a card shows no identity, or a new one at each container's start."""
    _plants(state).mkdir(parents=True, exist_ok=True)
    (_plants(state) / pods).write_text(fault)


def _plants(state: State) -> Path:
    return PLUGIN.directory(state) / "plants"


@dataclass(frozen=True)
class Cards:
    state: State
    node: str

    @property
    def sys_class(self) -> Path:
        return PLUGIN.directory(self.state) / self.node

    def create(self) -> None:
        for index in range(DEVICES_PER_NODE):
            self._directory(index).mkdir(parents=True, exist_ok=True)
            (self._directory(index) / _SENSOR).parent.mkdir(parents=True, exist_ok=True)
            for name, value in (_FACTS | {"busname": f"0000:{0x20 + index:02x}:00.0"}).items():
                (self._directory(index) / name).write_text(f"{value}\n")
            self._show(index, PLUGIN.uuid(self.node, index))
            self._add_counters(index)

    def device_file(self, index: int, part: str) -> Path:
        return PLUGIN.directory(self.state) / "dev" / self.node / f"npu{index}{part}"

    def present(self, index: int, pod: str) -> str:
        """Make the card ready for a container of this pod, and return what it truly is."""
        planted = {file.read_text() for file in _plants(self.state).glob("*") if pod.startswith(file.name)}
        identity = str(uuid.uuid4()).upper() if "changing" in planted else PLUGIN.uuid(self.node, index)
        self._show(index, None if "unreadable" in planted else identity)
        return identity

    def _add_counters(self, index: int) -> None:
        for file in (self.device_file(index, part) for part in PARTS):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        cores = self.device_file(index, "pe0-3")

        def metrics() -> str:
            now = time.monotonic_ns()
            return f"CycleCount: {now:#x}\nTaskCycleCount: {now // 2:#x}\n" if _is_locked(cores) else ""

        _show_live(self._directory(index) / "pe_occupancy", lambda: f"{int(_is_locked(cores))}\n" * 4 + "0\n" * 4)
        _show_live(self._directory(index).with_name(f"rngd!npu{index}pe0") / "metrics", metrics)

    def _show(self, index: int, identity: str | None) -> None:
        for name, value in (("device_uuid", identity), ("device_sn", identity and f"RNGD{identity[:8]}")):
            if value:
                (self._directory(index) / name).write_text(f"{value}\n")
            else:
                (self._directory(index) / name).unlink(missing_ok=True)

    def _directory(self, index: int) -> Path:
        return self.sys_class / "rngd_mgmt" / f"rngd!npu{index}mgmt"


def _is_locked(file: Path) -> bool:
    with file.open("rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _show_live(path: Path, content: Callable[[], str]) -> None:
    """As in sysfs, the content is worked out when the file is read. It is a pipe, and each reader gets a new one."""

    def renew() -> None:
        os.mkfifo(fresh := path.with_name(f".{path.name}"))
        fresh.replace(path)

    def answer() -> None:
        while True:
            with suppress(BrokenPipeError), path.open("w") as pipe:
                renew()
                pipe.write(content())

    path.parent.mkdir(exist_ok=True)
    renew()
    threading.Thread(target=answer, daemon=True).start()
