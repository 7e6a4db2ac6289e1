"""What can cut any step of a running experiment short: suspension, the loss of its node, and its deadline."""

from parity_operator.experiments.children import leftovers
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import STOP_LIMIT, end_early, interrupt_attempt
from parity_runner.base.clock import timestamp

_RUNNING_STEPS = ("Queued", "Starting", "Measuring", "Stopping")


def overridden(run: Run) -> Run:
    status = run.status
    if status.step not in _RUNNING_STEPS or run.finished_blocks == len(run.planned):
        return run
    if run.spec.suspend:
        suspended = interrupt_attempt(run, "the experiment was suspended").enter("Suspended")
        return suspended.notice("Suspended", "Suspended; set spec.suspend to false to go on")
    if run.is_lost(status.node):
        return end_early(run, f"the node {status.node} was lost, and an experiment never goes on elsewhere")
    # The wait in the queue and the run itself each get the whole allowance.
    if run.overdue(total := run.spec.timeouts.total, status.node_taken_at or status.started_at):
        where = "" if status.node_taken_at else f" without getting a node ({status.message})"
        return end_early(run, f"the experiment took longer than {total}{where}; raise timeouts.total")
    return run


def suspended(run: Run) -> Run:
    """As with a Job, resuming starts the clock of the overall deadline anew."""
    if not run.spec.suspend:
        resumed = run.enter("Queued", started_at=timestamp(run.now), node_taken_at=None)
        return resumed.notice("Resumed", "Resumed")
    return run if leftovers(run) and not run.overdue(STOP_LIMIT) else run.update(node_taken_at=None)
