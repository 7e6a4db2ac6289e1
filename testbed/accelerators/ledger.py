"""A driver's own record of who got which devices, in the order in which it happened."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Grant:
    node: str
    namespace: str
    owner: str
    """The pod that started a container with these devices, or the claim for which they were prepared."""
    devices: list[str]
    """Their UUIDs, sorted. Empty when a claim gives its devices back; a plugin is never told of that."""


@dataclass(frozen=True)
class Ledger:
    file: Path

    def add(self, grant: Grant) -> None:
        # One appending write, since the drivers of all nodes share the file.
        with self.file.open("ab", buffering=0) as lines:
            lines.write(json.dumps(asdict(grant)).encode() + b"\n")

    def grants(self, owner: str = "") -> list[Grant]:
        """Those whose owner's name begins with `owner`."""
        return [entry for entry in self._entries() if entry.devices and entry.owner.startswith(owner)]

    def meanwhile(self, owner: str) -> list[Grant]:
        """What others got on the same node between the first and the last entry of `owner`."""
        entries = self._entries()
        own = [at for at, entry in enumerate(entries) if entry.owner.startswith(owner)]
        during = entries[own[0] : own[-1]] if own else []
        others = (entry for entry in during if entry.devices and not entry.owner.startswith(owner))
        return [entry for entry in others if entry.node == during[0].node]

    def _entries(self) -> list[Grant]:
        lines = self.file.read_text().split("\n")[:-1] if self.file.exists() else []
        return [Grant(**json.loads(line)) for line in lines]
