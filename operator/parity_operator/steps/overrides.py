"""What can cut any step of a running experiment short: its deadline, and suspension."""

from parity_operator.run import Run
from parity_operator.steps.ending import end_early, interrupt_attempt
from parity_runner.clock import timestamp

RUNNING_STEPS = ("Starting", "Measuring", "Stopping")


def overridden(run: Run) -> Run:
    if run.status.step not in RUNNING_STEPS or run.finished_blocks == len(run.planned):
        return run
    if run.spec.suspend:
        suspended = interrupt_attempt(run, "the experiment was suspended").enter("Suspended")
        return suspended.notice("Suspended", "Suspended; set spec.suspend to false to go on")
    if run.overdue(total := run.spec.timeouts.total, run.status.started_at):
        return end_early(run, f"the experiment took longer than {total}; raise timeouts.total")
    return run


def suspended(run: Run) -> Run:
    """As with a Job, resuming starts the clock of the overall deadline anew."""
    if run.spec.suspend:
        return run
    return run.enter("Stopping", started_at=timestamp(run.now)).notice("Resumed", "Resumed")
