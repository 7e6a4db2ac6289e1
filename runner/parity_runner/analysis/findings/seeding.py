"""Tells an engine that ignores the seed from one that is not repeatable."""

from collections.abc import Iterator

from parity_runner.analysis.evidence.series import Case
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason


def findings_of_ignored_seeds(case: Case) -> Iterator[Finding]:
    """Most sampled requests differ from one lone run to the next, while greedy ones never do."""
    for workload in case.plan.workloads:
        sampled = {request.key for request in workload.requests if request.sampling.temperature}
        greedy = {request.key for request in workload.requests} - sampled
        for arm in case.spec.arm_names if sampled and greedy else ():
            references = case.references[arm, workload.name]
            unstable = {request for attempt in case.of(arm) for request in attempt.workloads[workload.name].unstable}
            wandering = unstable | {difference.request for difference in references.between_starts}
            if 2 * len(unstable & sampled) >= len(sampled) and greedy <= references.first.keys() - wandering:
                yield Finding(
                    reason=Reason.SEED_IGNORED,
                    arm=arm,
                    workload=workload.name,
                    message=f"{len(unstable & sampled)} of {len(sampled)} seeded requests differed when run alone "
                    "twice, and greedy ones did not, so the engine ignores the seed; switch on its seeded "
                    "sampling, or use temperature 0",
                )
