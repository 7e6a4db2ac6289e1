"""One node's RNGD cards as sysfs shows them, and the faults that can be planted in their identity."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from testbed.accelerators.kinds import DEVICES_PER_NODE, PLUGIN
from testbed.state import State

IdentityFault = Literal["unreadable", "changing"]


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
            facts = {"busname": f"0000:{0x20 + index:02x}:00.0", "fw_version": "2026.3.0", "version": "2026.3.1"}
            for name, value in facts.items():
                (self._directory(index) / name).write_text(f"{value}\n")
            self._show(index, PLUGIN.uuid(self.node, index))

    def present(self, index: int, pod: str) -> str:
        """Make the card ready for a container of this pod, and return what it truly is."""
        planted = {file.read_text() for file in _plants(self.state).glob("*") if pod.startswith(file.name)}
        identity = str(uuid.uuid4()).upper() if "changing" in planted else PLUGIN.uuid(self.node, index)
        self._show(index, None if "unreadable" in planted else identity)
        return identity

    def _show(self, index: int, identity: str | None) -> None:
        for name, value in (("device_uuid", identity), ("device_sn", identity and f"RNGD{identity[:8]}")):
            if value:
                (self._directory(index) / name).write_text(f"{value}\n")
            else:
                (self._directory(index) / name).unlink(missing_ok=True)

    def _directory(self, index: int) -> Path:
        return self.sys_class / "rngd_mgmt" / f"rngd!npu{index}mgmt"
