"""Findings about failed requests and crashed servers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.workload import FailedRequest
from parity_runner.base.wording import counted
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason


def findings_of_errors(attempts: Sequence[AttemptEvidence]) -> Iterator[Finding]:
    groups: dict[tuple[str, str, str | None], list[tuple[AttemptEvidence, FailedRequest]]] = defaultdict(list)
    for attempt in attempts:
        for workload, evidence in attempt.workloads.items():
            for failure in evidence.failures:
                groups[attempt.arm, workload, failure.cell].append((attempt, failure))
    for (arm, workload, cell), found in groups.items():
        attempt, first = found[0]
        yield Finding(
            reason=Reason.REQUEST_ERRORS,
            arm=arm,
            workload=workload,
            cell=cell,
            message=f"{counted(len(found), 'request')} failed; the first was {first.request} in "
            f"{attempt.label}: {first.error}",
        )
    for attempt in attempts:
        if attempt.outcome == "Crashed":
            yield Finding(reason=Reason.SERVER_CRASHED, arm=attempt.arm, message=f"{attempt.label}: {attempt.message}")
