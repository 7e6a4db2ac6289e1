"""The two test accelerators, as a driver, a tenant and an experiment each know them."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from testbed.accelerators.ledger import Ledger
from testbed.state import State

DEVICES_PER_NODE = 8


@dataclass(frozen=True)
class Kind:
    name: str
    """Also its driver's module."""
    type: str
    """An experiment's `accelerator.type`."""
    resource: str
    """The extended resource, or the DRA driver and its DeviceClass."""

    def uuid(self, node: str, index: int) -> str:
        unique = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.name}/{node}/{index}"))
        return f"GPU-{unique}" if self.type == "nvidia" else unique.upper()

    def ledger(self, state: State) -> Ledger:
        return Ledger(state.logs / f"{self.name}-grants.jsonl")

    def directory(self, state: State) -> Path:
        return state.runtime / self.name


PLUGIN = Kind("plugin", "rngd", "furiosa.ai/rngd")
DRA = Kind("dra", "nvidia", "gpu.nvidia.com")
KINDS = {kind.name: kind for kind in (PLUGIN, DRA)}
