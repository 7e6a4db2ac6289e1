"""Derives the parts of status that users read from the parts that the operator keeps."""

from datetime import datetime
from typing import Literal

from parity_operator.status import Condition, Phase, Status
from parity_runner.clock import timestamp
from parity_runner.phrases import shortened

_LONGEST_MESSAGE = 4000


def presented(status: Status, generation: int, now: datetime) -> Status:
    phase, message = _phase(status), shortened(status.message, _LONGEST_MESSAGE)
    done = status.step == "Done"

    def condition(kind: str, holds: Literal["True", "False", "Unknown"], reason: str) -> Condition:
        same = (old for old in status.conditions if (old.type, old.status) == (kind, holds))
        return Condition(
            type=kind,
            status=holds,
            reason=reason,
            message=message,
            last_transition_time=next((old.last_transition_time for old in same), timestamp(now)[:19] + "Z"),
            observed_generation=generation,
        )

    if done:
        passed = condition("Passed", "True" if status.verdict == "Pass" else "False", (*status.reasons, "Pass")[0])
    else:
        passed = condition("Passed", "Unknown", phase)
    conditions = (condition("Finished", "True" if done else "False", phase), passed)
    return status.model_copy(
        update={"phase": phase, "message": message, "observed_generation": generation, "conditions": conditions}
    )


def _phase(status: Status) -> Phase:
    match status.step:
        case "Done":
            return "Errored" if status.error else "Completed"
        case "Releasing" | "Sealing":
            return "Sealing"
        case "Suspended":
            return "Suspended"
    return "Running" if status.node_taken_at else "Pending"
