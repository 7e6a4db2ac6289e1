"""What follows from how an attempt ended. A finding is never retried; a disruption is, within a budget."""

from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import end_early
from parity_runner.base.wording import counted
from parity_runner.formats.records import AttemptOutcome


def settle(run: Run, outcome: AttemptOutcome, message: str) -> Run:
    run = run.update_block(outcome=outcome, message=message or None)
    match outcome:
        case "Complete":
            return run.enter("Stopping").notice("BlockComplete", f"Measured {run.title}")
        case "Crashed":
            return run.enter("Stopping").notice("ServerCrashed", f"In {run.title}, {message}", warning=True)
        case "CouldNotRun":
            return end_early(run, f"{run.title}: {message}")
    if not (outcome == "DeviceChanged" and _follows_a_suspension(run)):
        if run.status.retries >= run.spec.retries:
            spent = counted(run.spec.retries, "repeated attempt")
            return end_early(run, f"{run.title}: {message}, after {spent}; see spec.retries")
        run = run.update(retries=run.status.retries + 1)
    if outcome == "Interrupted":
        return run.enter("Stopping").notice("Retrying", f"Repeating {run.title}, since {message}", warning=True)
    # Blocks on different devices are never mixed.
    run = run.enter("Stopping", series=run.status.series + 1, devices=())
    return run.notice("StartingOver", f"Starting over, since {message}", warning=True)


def _follows_a_suspension(run: Run) -> bool:
    generations = [block.tenure.partition("/")[0] for block in run.status.blocks if block.tenure]
    return len(set(generations[-2:])) > 1
