"""The interface that each kind of accelerator implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from parity_runner.devices.counters import Card
from parity_runner.devices.device import Device
from parity_runner.devices.probe import Probe


class Preset(ABC):
    resource: str | None = None
    """The resource that its device plugin offers."""
    device_class: str | None = None
    driver: str | None = None
    """Its DRA driver."""
    seccomp_profile: ClassVar[dict[str, str]] = {"type": "RuntimeDefault"}
    node_labels: tuple[str, ...] = ()
    """The keys that `with_labels` reads."""
    variables: tuple[str, ...] = ()
    """The variables that hide devices from a server."""

    @property
    def chooser(self) -> str:
        """What messages suggest for choosing among cards."""
        return self.variables[0]

    @property
    def tolerations(self) -> tuple[dict[str, str], ...]:
        """Clusters taint such nodes with the resource's name, and nothing adds the toleration for a DRA claim."""
        return ({"key": self.resource, "operator": "Exists", "effect": "NoSchedule"},) if self.resource else ()

    @abstractmethod
    def visible(self, node: str, probe: Probe) -> list[Device]:
        """The devices that the server can use. Raises UnknownDevice, rather than omit one that it cannot identify."""

    def counters(self, node: str, probe: Probe) -> list[Card]:
        """This vendor's cards in the output of counters.sh, by the ids that `visible` gives whole cards."""
        return []

    def with_labels(self, device: Device, labels: Mapping[str, str]) -> Device:
        """The device, with the details that its node's labels add."""
        return device

    def from_slice(self, node: str, device: Mapping[str, Any]) -> Device | None:
        """One of a ResourceSlice's spec.devices, or None if it has no identity."""
        return None

    def selector(self, ids: Sequence[str]) -> str:
        """A CEL expression for the devices with these ids."""
        return "false"
