"""Fail findings that take two blocks to show. They mean something only if both ran on one device."""

from collections.abc import Iterator

from parity_runner.analysis.evidence.references import Difference
from parity_runner.analysis.evidence.series import Case
from parity_runner.base.wording import counted
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason


def findings_across_blocks(case: Case) -> Iterator[Finding]:
    for (arm, workload), references in case.references.items():
        if differences := references.between_starts:
            yield Finding(
                reason=Reason.NOT_REPEATABLE,
                arm=arm,
                workload=workload,
                message=f"{counted(len(differences), 'reference')} differed between two starts of this arm, "
                + _earliest(differences),
            )
    for pair in case.pairs:
        if differences := pair.agreement.differences:
            yield Finding(
                reason=Reason.ARMS_DIFFER,
                arm=pair.later,
                workload=pair.workload.name,
                gating=pair.must_agree,
                message=f"{len(differences):,} of {counted(pair.agreement.compared, 'reference')} differed from "
                f"those of {pair.earlier}, {_earliest(differences)}",
            )


def _earliest(differences: list[Difference]) -> str:
    first = min(differences, key=lambda each: (each.check.token is None, each.check.token))
    return f"as early as {first.check.place} ({first.request}, {first.between})"
