"""Fail findings that one block shows by itself. They stand whatever device the other blocks ran on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from parity_runner.analysis.attempt import Failure, Mismatch, Studied
from parity_runner.phrases import counted
from parity_runner.summary import Finding
from parity_runner.verdict import Reason

_Where = tuple[str, str, str | None]


def findings_within_blocks(attempts: Sequence[Studied]) -> Iterator[Finding]:
    yield from _mismatches(attempts)
    yield from _request_errors(attempts)
    for attempt in attempts:
        if attempt.outcome == "Crashed":
            yield Finding(reason=Reason.SERVER_CRASHED, arm=attempt.arm, message=f"{attempt.label}: {attempt.message}")


def _mismatches(attempts: Sequence[Studied]) -> Iterator[Finding]:
    groups: dict[tuple[Reason, _Where], list[tuple[Studied, Mismatch]]] = defaultdict(list)
    for attempt in attempts:
        for workload, seen in attempt.workloads.items():
            unstable = seen.unstable
            streams_differ = any(mismatch.alone and mismatch.streamed for mismatch in seen.mismatches)
            for mismatch in seen.mismatches:
                # The batch cannot be blamed for what also differs alone.
                if mismatch.alone or not (mismatch.request in unstable or (mismatch.streamed and streams_differ)):
                    reason = Reason.NOT_REPEATABLE if mismatch.alone else Reason.BATCH_DEPENDENT
                    groups[reason, (attempt.arm, workload, mismatch.cell)].append((attempt, mismatch))
    for (reason, (arm, workload, cell)), found in groups.items():
        attempt, first = min(found, key=lambda pair: (pair[1].check.token is None, pair[1].check.token))
        setting = "under load" if reason is Reason.BATCH_DEPENDENT else "that ran alone"
        yield Finding(
            reason=reason,
            arm=arm,
            workload=workload,
            cell=cell,
            message=f"{counted(len(found), 'output')} {setting} differed from the same block's reference, "
            f"as early as {first.check.place} ({first.request}, {attempt.label})",
        )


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
