"""The first step: a short Job tries the store, before any device is taken."""

from parity_operator.decision.artifacts import bundle_at
from parity_operator.decision.jobs import JobInProgress
from parity_operator.experiments.allocations import choose_allocation
from parity_operator.experiments.children import job_state
from parity_operator.experiments.state import ExperimentState
from parity_operator.experiments.steps.ending import end_unsealed
from parity_runner.base.clock import timestamp


def accept(experiment: ExperimentState) -> ExperimentState:
    """Fix what must not change later, even if the operator's settings do."""
    bundle = bundle_at(experiment.artifacts, *(experiment.metadata[key] for key in ("namespace", "name", "uid")))
    accepted = experiment.enter(
        "Opening",
        allocation=choose_allocation(experiment.accelerator, experiment.observed.cluster),
        bundle=bundle,
        started_at=timestamp(experiment.now),
    )
    return accepted.report("Accepted", f"Planned {len(experiment.planned)} blocks; the bundle goes to {bundle.url}")


def opening(experiment: ExperimentState) -> ExperimentState:
    state = job_state(experiment, "open")
    if isinstance(state, JobInProgress):
        if not experiment.overdue(experiment.spec.timeouts.total):
            return experiment.wait("Trying the store", state.obstacle)
        error = f"the store was still being tried after {experiment.spec.timeouts.total}"
    elif state.outcome == "Complete":
        return experiment.enter("Queued")
    elif state.outcome == "Interrupted" and experiment.status.retries < experiment.spec.retries:
        again = experiment.enter(
            "Opening", job_attempt=experiment.status.job_attempt + 1, retries=experiment.status.retries + 1
        )
        return again.report("Retrying", f"Trying the store again, since {state.message}", warning=True)
    else:
        error = state.message
    return end_unsealed(experiment.update(bundle=None), error)
