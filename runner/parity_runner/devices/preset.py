"""What a kind of accelerator must say about itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from parity_runner.devices.device import Device


@dataclass(frozen=True)
class Preset:
    resource: str | None = None
    device_class: str | None = None
    driver: str | None = None
    tolerations: tuple[dict[str, str], ...] = ()
    seccomp_profile: dict[str, str] = field(default_factory=lambda: {"type": "RuntimeDefault"})
    node_labels: tuple[str, ...] = ()

    def from_slice(self, node: str, device: Mapping[str, Any]) -> Device | None:
        return None

    def selector(self, ids: Sequence[str]) -> str:
        return "false"
