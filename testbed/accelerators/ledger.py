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
    """Their UUIDs, sorted."""


@dataclass(frozen=True)
class Ledger:
    file: Path

    def add(self, grant: Grant) -> None:
        # One appending write, since the drivers of all nodes share the file.
        with self.file.open("ab", buffering=0) as lines:
            lines.write(json.dumps(asdict(grant)).encode() + b"\n")

    def grants(self, owner: str = "") -> list[Grant]:
        """Those whose owner's name begins with `owner`."""
        lines = self.file.read_text().split("\n")[:-1] if self.file.exists() else []
        return [grant for line in lines if (grant := Grant(**json.loads(line))).owner.startswith(owner)]

    def meanwhile(self, owner: str) -> list[Grant]:
        """What others got on the same node since `owner` first got something."""
        grants = self.grants()
        first = next(grant for grant in grants if grant.owner.startswith(owner))
        later = grants[grants.index(first) :]
        return [grant for grant in later if grant.node == first.node and not grant.owner.startswith(owner)]
