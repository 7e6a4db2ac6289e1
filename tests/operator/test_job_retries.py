"""The one retry rule of the Jobs that open, seal, roll up and accept."""

from datetime import UTC, datetime, timedelta

import pytest

from parity_operator.decision.jobs import JobInProgress, JobLimits, RetryJob, check_job
from parity_operator.decision.observed import ClusterView, Observed, Refusal
from parity_operator.resources.status import RunStatus
from parity_operator.runs.state import RunState
from parity_runner.formats.jobs import JobResult
from tests.operator.world import SETTINGS

BEGAN = "2030-01-01T00:00:00Z"
LIMITS = JobLimits(start="10m", total="1h", retries=2)


def result(outcome, message="why"):
    return JobResult(job="j", outcome=outcome, message=message)


def reported(*arguments):
    return Observed(results={"j": result(*arguments)})


def job(condition):
    status = {"conditions": [{"type": condition, "status": "True", "lastTransitionTime": BEGAN}]}
    return Observed([{"kind": "Job", "metadata": {"name": "j", "uid": "j"}, "status": status}])


def pod(phase, nodes=None, **state):
    metadata = {"name": "p", "uid": "p", "ownerReferences": [{"kind": "Job", "name": "j"}]}
    status = {"phase": phase, "containerStatuses": [{"name": "runner", "state": state}]}
    child = {"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n1"}, "status": status}
    return Observed([child], cluster=ClusterView(nodes=nodes))


OOM_KILLED = pod("Running", terminated={"exitCode": 137, "reason": "OOMKilled"})

# What is observed, the minutes since the attempt began, the retries used, and what follows.
CASES = {
    "complete": (reported("Complete"), 1, 0, result("Complete")),
    "complete, and seen after the deadline": (reported("Complete"), 61, 2, result("Complete")),
    "its own error is final": (reported("CouldNotRun"), 1, 0, result("CouldNotRun")),
    "interrupted": (reported("Interrupted"), 1, 0, RetryJob("why")),
    "interrupted, with one retry left": (reported("Interrupted"), 61, 1, RetryJob("why")),
    "interrupted, with no retry left": (reported("Interrupted"), 1, 2, result("Interrupted")),
    "its pod was deleted": (job("Failed"), 1, 0, RetryJob("the runner's pod was deleted")),
    "its node was lost": (pod("Running", nodes={}), 2, 0, RetryJob("the runner's node n1 was lost")),
    "killed beside a sidecar": (
        OOM_KILLED,
        1,
        0,
        RetryJob("the runner's pod failed, as container runner exited with status 137 (OOMKilled)"),
    ),
    "its result may be on the way": (job("Complete"), 1, 0, JobInProgress()),
    "its result never came": (job("Complete"), 2, 0, RetryJob("the runner's result was lost")),
    "reporting progress": (reported(None, "wave 3"), 59, 0, JobInProgress(progress="wave 3")),
    "too slow": (pod("Running"), 61, 0, result("CouldNotRun", "the runner did not finish within 1h")),
    "pending": (pod("Pending"), 9, 0, JobInProgress()),
    "pending for too long": (
        pod("Pending"),
        11,
        0,
        result("CouldNotRun", "the runner did not start within 10m: its pod is still pending"),
    ),
    "refused for now": (Observed(refusal=Refusal("quota", final=False)), 1, 0, JobInProgress(obstacle="quota")),
    "refused for good": (Observed(refusal=Refusal("invalid", final=True)), 1, 0, result("CouldNotRun", "invalid")),
}


@pytest.mark.parametrize(("observed", "minutes", "retries_used", "expected"), CASES.values(), ids=CASES)
def test_only_an_interruption_is_retried_and_only_within_the_limit(observed, minutes, retries_used, expected):
    now = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)
    status = RunStatus(phase_since=BEGAN)
    owner = RunState(metadata={}, spec=None, template={}, settings=SETTINGS, status=status, observed=observed, now=now)

    assert check_job(owner, "j", LIMITS, retries_used) == expected
