"""The operator's judgement of a run, as a pure function of it, what is observed, and the time."""

from datetime import datetime

from parity_operator.decision.actions import Decision, deletions, job_actions, unwanted
from parity_operator.decision.observed import Observed
from parity_operator.decision.owner import RECHECK_SECONDS, Notice, spec_of
from parity_operator.resources.conditions import with_conditions
from parity_operator.resources.kinds import Object
from parity_operator.resources.settings import Settings
from parity_operator.resources.status import RunStatus
from parity_operator.runs.planning import planned
from parity_operator.runs.rollup import comparing, errored, rollup_job
from parity_operator.runs.state import Fanout
from parity_operator.runs.targets import experiment_actions, running, with_few_messages
from parity_runner.base.clock import timestamp
from parity_runner.base.errors import BadInput
from parity_runner.spec.schedule import RunSpec


def decide_run(resource: Object, observed: Observed, settings: Settings, now: datetime) -> Decision:
    status, metadata = RunStatus.model_validate(resource["status"]), resource["metadata"]
    if status.finished_at:
        left = unwanted(observed, [])
        chores = deletions(
            left, lambda node: observed.fleet.is_lost(node, now, settings.node_loss_seconds, status.finished_at)
        )
        return Decision(status, list(chores), recheck_after=RECHECK_SECONDS if left else None)
    try:
        run = Fanout(
            metadata=metadata,
            spec=spec_of(resource, RunSpec),
            template=resource["spec"]["template"]["spec"],
            settings=settings,
            status=status,
            observed=observed,
            now=now,
        )
        run = planned(run) if status.phase == "Pending" else run
    except BadInput as error:
        ended = with_conditions(errored(status, str(error), timestamp(now)), metadata["generation"], now)
        return Decision(ended, [], (Notice("InvalidSpec", str(error), warning=True),))
    if run.status.phase == "Running":
        run = running(run)
    if run.status.phase == "Comparing":
        run = comparing(run)
    run = with_few_messages(run)
    actions = [*experiment_actions(run), *job_actions(run, rollup_job(run))]
    return Decision(with_conditions(run.status, metadata["generation"], now), actions, run.notices, RECHECK_SECONDS)
