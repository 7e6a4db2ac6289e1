"""Fail findings that one block shows by itself. They stand whatever device the other blocks ran on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.attempt import Studied
from parity_runner.analysis.evidence.workload import Differing, Failure
from parity_runner.base.wording import counted
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason

_SETTINGS = {
    Reason.BATCH_DEPENDENT: "under load",
    Reason.NOT_REPEATABLE: "that ran alone",
    Reason.CACHE_DEPENDENT: "with a cached prefix",
}
_Where = tuple[str, str, str | None]


def findings_within_blocks(attempts: Sequence[Studied]) -> Iterator[Finding]:
    yield from _mismatches(attempts)
    yield from _request_errors(attempts)
    for attempt in attempts:
        if attempt.outcome == "Crashed":
            yield Finding(reason=Reason.SERVER_CRASHED, arm=attempt.arm, message=f"{attempt.label}: {attempt.message}")


def _mismatches(attempts: Sequence[Studied]) -> Iterator[Finding]:
    groups: dict[tuple[Reason, _Where], list[tuple[Studied, Differing]]] = defaultdict(list)
    for attempt in attempts:
        for workload, seen in attempt.workloads.items():
            for each, also_alone in seen.blamed():
                if not also_alone:
                    groups[each.account.reason, (attempt.arm, workload, each.account.cell)].append((attempt, each))
    for (reason, (arm, workload, cell)), found in groups.items():
        attempt, first = min(found, key=lambda pair: (pair[1].check.token is None, pair[1].check.token))
        outputs, where = counted(len(found), "output"), f"{first.account.request}, {attempt.label}"
        if first.check.problem:
            message = f"{outputs} failed the check; for one ({where}), {first.check.problem}"
        else:
            message = (
                f"{outputs} {_SETTINGS[reason]} differed from the same block's reference, "
                f"as early as {first.check.place} ({where})"
            )
        yield Finding(reason=reason, arm=arm, workload=workload, cell=cell, message=message)


def _request_errors(attempts: Sequence[Studied]) -> Iterator[Finding]:
    groups: dict[_Where, list[tuple[Studied, Failure]]] = defaultdict(list)
    for attempt in attempts:
        for workload, seen in attempt.workloads.items():
            for failure in seen.failures:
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
