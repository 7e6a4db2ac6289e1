"""Tells how a runner's Job is doing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from parity_operator.decision.manifests import RUNNER_CONTAINER
from parity_operator.decision.obstacles import describe_end, job_obstacle
from parity_operator.decision.owner import Owner
from parity_operator.resources.kinds import JOB
from parity_runner.formats.jobs import JobResult
from parity_runner.pod.facts import condition, container_status

_RESULT_DELAY_SECONDS = 90


@dataclass(frozen=True)
class JobInProgress:
    progress: str = ""
    obstacle: str | None = None


def state_of(owner: Owner[Any], name: str, limit: str) -> JobResult | JobInProgress:
    """A Report here always has an outcome: the Job's own, or one that stands for its silence.

    `limit` is how long its pod may take to start.
    """
    result, job, pod = owner.observed.results.get(name), owner.observed.child(JOB, name), owner.observed.pod_of(name)
    if result and result.outcome:
        return result
    if pod and owner.is_lost(node := pod["spec"].get("nodeName")):
        return JobResult(job=name, outcome="Interrupted", message=f"the runner's node {node} was lost")
    if job and condition(job, "Failed").get("status") == "True":
        return JobResult(
            job=name, outcome="Interrupted", message=f"the runner's pod {describe_end(pod) if pod else 'was deleted'}"
        )
    # A sidecar that was injected into the pod keeps the Job from ever ending, so the container counts too.
    ended = container_status(pod, RUNNER_CONTAINER).get("state", {}).get("terminated", {}) if pod else {}
    if pod and ended.get("exitCode"):
        return JobResult(job=name, outcome="Interrupted", message=f"the runner's pod {describe_end(pod)}")
    done = condition(job or {}, "Complete")
    if finished_at := ended.get("finishedAt") or (done.get("status") == "True" and done["lastTransitionTime"]):
        # The report comes through another watch, which may lag.
        if (owner.now - datetime.fromisoformat(finished_at)).total_seconds() > _RESULT_DELAY_SECONDS:
            return JobResult(job=name, outcome="Interrupted", message="the runner's report was lost")
        return JobInProgress()
    if result or (pod and pod.get("status", {}).get("phase", "Pending") != "Pending"):
        return JobInProgress(progress=result.message if result else "")
    obstacle, refusal = job_obstacle(name, owner.observed), owner.observed.refusal
    if refusal and refusal.final:
        return JobResult(job=name, outcome="CouldNotRun", message=refusal.message)
    if owner.overdue(limit):
        cause = obstacle or "its pod is still pending"
        return JobResult(job=name, outcome="CouldNotRun", message=f"the runner did not start within {limit}: {cause}")
    return JobInProgress(obstacle=obstacle)
