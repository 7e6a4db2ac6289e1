"""How an experiment stops: suspension, an early end, and the steps Releasing and Sealing."""

from datetime import datetime

from parity_operator.decision.jobs import Unfinished
from parity_operator.experiments.children import job_state, leftovers
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import Object, name_of
from parity_operator.resources.status import Status
from parity_runner.base.clock import timestamp
from parity_runner.base.wording import listed
from parity_runner.formats.jobs import Digest
from parity_runner.model.verdict import Reason, Verdict

STOP_LIMIT = "10m"
_SEAL_LIMIT = "2h"
_SEAL_ATTEMPTS = 5


def ended_without_bundle(status: Status, error: str, now: datetime) -> Status:
    return status.model_copy(
        update={
            "step": "Done",
            "step_since": timestamp(now),
            "finished_at": timestamp(now),
            "verdict": Verdict.INCONCLUSIVE.value,
            "reasons": (Reason.INCOMPLETE.value,),
            "error": error,
            "message": error,
        }
    )


def abandon(run: Run, error: str) -> Run:
    """End with no sealed bundle."""
    return run.update(**dict(ended_without_bundle(run.status, error, run.now))).notice("Errored", error, warning=True)


def interrupt_attempt(run: Run, why: str) -> Run:
    if not run.status.blocks or run.block.outcome:
        return run
    return run.update_block(outcome="Interrupted", message=why)


def end_early(run: Run, error: str) -> Run:
    return interrupt_attempt(run, error).enter("Releasing", error=error).notice("EndingEarly", error, warning=True)


def awaiting_the_end_of(children: list[Object], run: Run) -> Run:
    if run.overdue(STOP_LIMIT):
        return end_early(run, f"{listed(map(name_of, children))} did not stop within {STOP_LIMIT}")
    return run.wait("Waiting for the previous pods to stop")


def releasing(run: Run) -> Run:
    """Seal only once the measuring Job is gone, so that nothing writes into the bundle afterwards."""
    if leftovers(run) and not run.overdue(STOP_LIMIT):
        return run.wait("Waiting for the last pods to stop")
    return run.enter("Sealing", job_attempt=0, node_taken_at=None).notice("Sealing", "Sealing the bundle")


def sealing(run: Run) -> Run:
    state = job_state(run, "seal")
    if isinstance(state, Unfinished):
        if not run.overdue(_SEAL_LIMIT):
            return run.wait("Sealing the bundle", state.obstacle)
        cause = f"it took longer than {_SEAL_LIMIT}"
    elif state.digest:
        return _finish(run, state.digest)
    elif state.outcome == "Interrupted" and run.status.job_attempt + 1 < _SEAL_ATTEMPTS:
        again = run.enter("Sealing", job_attempt=run.status.job_attempt + 1)
        return again.notice("Retrying", f"Sealing again, since {state.message}", warning=True)
    else:
        cause = state.message
    earlier = f"{run.status.error}; and then " if run.status.error else ""
    return abandon(run, f"{earlier}the bundle could not be sealed: {cause}")


def _finish(run: Run, digest: Digest) -> Run:
    bundle = run.status.bundle and run.status.bundle.model_copy(update={"manifest_sha256": digest.manifest_sha256})
    done = run.enter(
        "Done",
        verdict=digest.verdict.value,
        reasons=tuple(reason.value for reason in digest.reasons),
        error=digest.error,
        bundle=bundle,
        finished_at=timestamp(run.now),
        **dict(digest.totals),
    )
    return done.notice(digest.verdict.value, digest.statement, warning=digest.verdict is not Verdict.PASS)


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
