"""The first step: a short Job tries the store, before any device is taken."""

from parity_operator.decision.artifacts import bundle_at
from parity_operator.decision.jobs import Unfinished
from parity_operator.experiments.allocations import choose
from parity_operator.experiments.children import job_state
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import abandon
from parity_runner.base.clock import timestamp


def accept(run: Run) -> Run:
    """Fix what must not change later, even if the operator's settings do."""
    bundle = bundle_at(run.artifacts, *(run.metadata[key] for key in ("namespace", "name", "uid")))
    accepted = run.enter(
        "Opening", allocation=choose(run.accelerator, run.observed.fleet), bundle=bundle, started_at=timestamp(run.now)
    )
    return accepted.notice("Accepted", f"Planned {len(run.planned)} blocks; the bundle goes to {bundle.url}")


def opening(run: Run) -> Run:
    state = job_state(run, "open")
    if isinstance(state, Unfinished):
        if not run.overdue(run.spec.timeouts.total):
            return run.wait("Trying the store", state.obstacle)
        error = f"the store was still being tried after {run.spec.timeouts.total}"
    elif state.outcome == "Complete":
        return run.enter("Queued")
    elif state.outcome == "Interrupted" and run.status.retries < run.spec.retries:
        again = run.enter("Opening", job_attempt=run.status.job_attempt + 1, retries=run.status.retries + 1)
        return again.notice("Retrying", f"Trying the store again, since {state.message}", warning=True)
    else:
        error = state.message
    return abandon(run.update(bundle=None), error)
