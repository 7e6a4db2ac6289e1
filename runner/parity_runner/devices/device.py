"""One accelerator as the evidence records it, and the result of identifying a server's devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible

Sharing = Literal["mig", "time-slicing", "mps", "partition"]


class Device(Document):
    id: str
    """What identifies it between starts, such as a UUID."""
    model: str | None = None
    """The product's name."""
    serial: str | None = None
    """Its serial number."""
    driver: str | None = None
    """The driver's version."""
    firmware: str | None = None
    """The firmware's version."""
    parent: str | None = None
    """The card of a MIG slice or of a partition."""
    sharing: Annotated[Sharing, Extensible()] | None = None
    """How other tenants may be using the same card."""

    def with_defaults(self, **details: str | None) -> Self:
        """A copy in which these details fill the fields that are empty."""
        lacking = {name: value for name, value in details.items() if value and not getattr(self, name)}
        return self.model_copy(update=lacking)


@dataclass(frozen=True)
class DeviceReading:
    devices: Sequence[Device] = ()
    problem: str | None = None
    """Why the devices are uncertain, and what to do about it."""
    on_cpu: bool = False


class UnknownDevice(Exception):
    """The devices cannot be identified for certain. The message names the cause and the fix."""
