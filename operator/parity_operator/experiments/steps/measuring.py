"""Waiting for an attempt's runner, and then for its server to be gone."""

from parity_operator.decision.jobs import Unfinished
from parity_operator.experiments.children import is_runner, job_state, leftovers
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import awaiting_the_end_of
from parity_operator.experiments.steps.queued import begin_attempt
from parity_operator.experiments.steps.settling import settle
from parity_runner.formats.records import FINISHED


def measuring(run: Run) -> Run:
    state = job_state(run, "measure")
    if isinstance(state, Unfinished):
        doing = f"Measuring {run.title}"
        progress = state.progress or "waiting for the server to be ready"
        return run.wait(doing, state.obstacle) if state.obstacle else run.wait(f"{doing}: {progress}")
    run = run.update(devices=tuple(sorted({*run.status.devices, *state.devices})))
    if state.is_last:
        run = run.update(planned_blocks=run.block.index + 1)
    return settle(run, state.outcome or "Interrupted", state.message)


def stopping(run: Run) -> Run:
    """The servers take turns: a device may serve one process only, and a neighbour would distort timing."""
    if run.finished_blocks == len(run.planned):
        return run.enter("Releasing")
    # A runner that has finished its block sends nothing more, so it may go while the next server starts.
    finished = run.block.outcome in FINISHED
    if left := [each for each in leftovers(run) if not (finished and is_runner(each))]:
        return awaiting_the_end_of(left, run)
    return begin_attempt(run) if run.status.node_taken_at else run.enter("Queued")
