"""Derives the parts of status that users read from the parts that the operator keeps."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypeVar

from parity_operator.resources.status import Condition, ExperimentPhase, ExperimentStatus, RunStatus
from parity_runner.base.clock import timestamp
from parity_runner.base.wording import shortened

MAX_MESSAGE_LENGTH = 4000

S = TypeVar("S", ExperimentStatus, RunStatus)


def with_phase_and_conditions(status: ExperimentStatus, generation: int, now: datetime) -> ExperimentStatus:
    return with_conditions(status.model_copy(update={"phase": _phase(status)}), generation, now)


def with_conditions(status: S, generation: int, now: datetime) -> S:
    message, done = shortened(status.message, MAX_MESSAGE_LENGTH), status.phase in ("Completed", "Errored")
    said: dict[str, tuple[bool | None, str]] = {
        "Finished": (done, str(status.phase)),
        "Passed": (None, str(status.phase)),
    }
    if done:
        said["Passed"] = (status.verdict == "Pass", (*status.reasons, "Pass")[0])
    conditions = tuple(
        condition(kind, holds, reason, message, status.conditions, generation, now)
        for kind, (holds, reason) in said.items()
    )
    return status.model_copy(update={"message": message, "observed_generation": generation, "conditions": conditions})


def condition(
    kind: str, holds: bool | None, reason: str, message: str, old: Sequence[Condition], generation: int, now: datetime
) -> Condition:
    status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
    since = (each.last_transition_time for each in old if (each.type, each.status) == (kind, status))
    return Condition(
        type=kind,
        status=status,
        reason=reason,
        message=message,
        last_transition_time=next(since, timestamp(now)[:19] + "Z"),
        observed_generation=generation,
    )


def _phase(status: ExperimentStatus) -> ExperimentPhase:
    match status.step:
        case "Done":
            return "Errored" if status.error else "Completed"
        case "Releasing" | "Sealing":
            return "Sealing"
        case "Suspended":
            return "Suspended"
    return "Running" if status.node_taken_at else "Pending"
