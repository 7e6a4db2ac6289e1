"""What later runs are held against: for each type of device, the references that one run agreed on."""

from collections.abc import Sequence
from typing import Self

from parity_runner.document import Document
from parity_runner.fleet.peers import Peers
from parity_runner.fleet.profile import Profile
from parity_runner.records import FORMAT_VERSION


class Baseline(Document):
    format_version: int = FORMAT_VERSION
    run: str
    standards: dict[str, Profile]
    """By type of device. Each bears the name of the run that it is from."""
    disputed: bool = False
    """Whether peers were split, or had different builds, so that there is no one thing to accept."""

    @classmethod
    def of(cls, run: str, groups: Sequence[Peers]) -> Self:
        standards = {peers.agreed.device_type: peers.agreed.model_copy(update={"name": run}) for peers in groups}
        return cls(run=run, standards=standards, disputed=len(standards) < len(groups) or any(p.tied for p in groups))
