"""What later runs are held against: for each type of device, the references that one run agreed on."""

from collections.abc import Sequence
from typing import Self

from parity_runner.document import Document
from parity_runner.fleet.peers import Peers
from parity_runner.fleet.profile import Profile
from parity_runner.records import FORMAT_VERSION


class Standard(Document):
    profile: Profile
    """It bears its run's name."""
    device_ids: list[str]
    """The devices that took part. They keep their standard even if a new driver calls them something else."""


class Baseline(Document):
    format_version: int = FORMAT_VERSION
    run: str
    standards: list[Standard]
    disputed: bool = False
    """Whether peers were split, or had different builds, so that there is no one thing to accept."""

    @classmethod
    def of(cls, run: str, groups: Sequence[Peers]) -> Self:
        standards = [
            Standard(
                profile=peers.agreed.model_copy(update={"name": run}),
                device_ids=sorted({device.id for member in peers.members for device in member.devices}),
            )
            for peers in groups
        ]
        types = {each.profile.device_type for each in standards}
        return cls(run=run, standards=standards, disputed=len(types) < len(groups) or any(each.tied for each in groups))

    def standard_for(self, other: Standard) -> Standard | None:
        by_type = (each for each in self.standards if each.profile.device_type == other.profile.device_type)
        by_device = (each for each in self.standards if set(each.device_ids) & set(other.device_ids))
        return next(by_type, None) or next(by_device, None)

    def extended_by(self, other: "Baseline") -> Self:
        """With the other's standards for the types of device that it has none for."""
        new = [each for each in other.standards if self.standard_for(each) is None]
        return self.model_copy(update={"standards": self.standards + new})
