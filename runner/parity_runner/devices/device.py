"""One accelerator as the evidence records it, and what came of trying to tell which ones a server has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from parity_runner.base.document import Document

Sharing = Literal["mig", "time-slicing", "mps", "partition"]


class Device(Document):
    id: str
    model: str | None = None
    serial: str | None = None
    driver: str | None = None
    firmware: str | None = None
    parent: str | None = None
    """The card of a MIG slice or of a partition."""
    sharing: Sharing | None = None
    """How other tenants may be using the same card."""

    def with_defaults(self, **details: str | None) -> Self:
        """With those of the details that it lacks."""
        lacking = {name: value for name, value in details.items() if value and not getattr(self, name)}
        return self.model_copy(update=lacking)


@dataclass(frozen=True)
class DeviceReading:
    devices: Sequence[Device] = ()
    problem: str | None = None
    """Why the devices are in doubt, and what to do about it."""


class UnknownDevice(Exception):
    """The devices cannot be told for certain. The message names the cause and the fix."""
