"""The caveats that only restate other parts of a summary. The analysis writes them, and a report finds them again."""

from collections.abc import Sequence

from parity_runner.base.wording import listed
from parity_runner.formats.summary import CellResult, Finding


def doubt_of(finding: Finding) -> str:
    return ": ".join(filter(None, [finding.arm, finding.message]))


def finding_caveat(finding: Finding) -> str:
    return f"{finding.reason} did not gate: {doubt_of(finding)}"


def client_bound_caveat(arm: str, cells: Sequence[CellResult]) -> str | None:
    if bound := [f"{listed(c.client_bound)} of {c.id}" for c in cells if c.arm == arm and c.client_bound]:
        return f"{arm}'s timing is client-bound in {listed(bound, limit=3)}: the runner was late, not the server"
    return None
