"""The operator's judgement of an experiment, as a pure function of it, what is observed, and the time."""

from collections.abc import Callable
from datetime import datetime

from parity_operator.decision.actions import Decision, Delete, deletions, unwanted
from parity_operator.decision.observed import Observed
from parity_operator.decision.owner import RECHECK_SECONDS, Notice
from parity_operator.experiments.admission import admit
from parity_operator.experiments.children import actions
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.attempts import measuring, queued, starting, stopping
from parity_operator.experiments.steps.ending import ended_without_bundle, overridden, releasing, sealing, suspended
from parity_operator.experiments.steps.opening import accept, opening
from parity_operator.resources.conditions import presented
from parity_operator.resources.kinds import Object
from parity_operator.resources.settings import Settings
from parity_operator.resources.status import Status, Step
from parity_runner.base.errors import BadInput

_QUEUED_RECHECK_SECONDS = 10.0
"""For deadlines and changes of nodes. A move of another experiment wakes the queue at once."""

_STEPS: dict[Step, Callable[[Run], Run]] = {
    "Opening": opening,
    "Queued": queued,
    "Stopping": stopping,
    "Starting": starting,
    "Measuring": measuring,
    "Suspended": suspended,
    "Releasing": releasing,
    "Sealing": sealing,
}


def decide(resource: Object, observed: Observed, settings: Settings, now: datetime) -> Decision:
    status = Status.model_validate(resource.get("status") or {})
    generation = resource["metadata"]["generation"]
    if status.step == "Done":
        return _afterwards(resource, presented(status, generation, now), observed, settings, now)
    try:
        run = admit(resource, status, observed, settings, now)
    except BadInput as error:
        ended = presented(ended_without_bundle(status, str(error), now), generation, now)
        return Decision(ended, [], (Notice("InvalidSpec", str(error), warning=True),))

    run = _advance(run if status.step_since else accept(run))
    run = run.update(progress=f"{run.finished_blocks}/{len(run.planned)}")
    return Decision(presented(run.status, generation, now), list(actions(run)), run.notices, _patience(run.status))


def _patience(status: Status) -> float | None:
    if status.step == "Suspended" and not status.node_taken_at:
        return None
    return _QUEUED_RECHECK_SECONDS if status.step == "Queued" else RECHECK_SECONDS


def _afterwards(resource: Object, status: Status, observed: Observed, settings: Settings, now: datetime) -> Decision:
    left = unwanted(observed, [])
    chores = list(
        deletions(left, lambda node: observed.fleet.is_lost(node, now, settings.node_loss_seconds, status.step_since))
    )
    waits = [RECHECK_SECONDS] if left else []
    if (ttl := resource["spec"].get("ttlSecondsAfterFinished")) is not None and status.finished_at:
        remaining = ttl - (now - datetime.fromisoformat(status.finished_at)).total_seconds()
        if remaining > 0:
            waits.append(remaining)
        else:
            chores.append(Delete(resource))
    return Decision(status, chores, recheck_after=min(waits, default=None))


def _advance(run: Run) -> Run:
    """Take steps until one has to wait. A step goes before an override, so that no finished block is lost."""
    while (step := run.status.step) != "Done":
        run = overridden(run) if step in ("Queued", "Stopping") else run
        if run.status.step == step:
            run = _STEPS[step](run)
        if run.status.step == step:
            run = overridden(run)
        if run.status.step == step:
            break
    return run
