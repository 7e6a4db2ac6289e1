"""A schedule's status."""

from typing import Literal

from parity_operator.resources.status import Condition
from parity_runner.base.document import Described


class Acceptance(Described):
    run: str
    """The run that spec.acceptedRun named."""
    generation: int
    """The generation of the spec that named it."""
    state: Literal["Pending", "Accepted", "Refused"]
    """What came of it. It is done again whenever the spec changes."""
    message: str
    """The same, for people."""
    since: str
    """When the state was entered."""
    job_attempt: int
    """The attempt of the Job that stores the baseline."""


class ScheduleStatus(Described):
    message: str = ""
    """Why it starts no runs, if it does not."""
    active: tuple[str, ...] = ()
    """Its unfinished runs."""
    last_schedule_time: str | None = None
    """The latest time for which a run was made."""
    last_missed_time: str | None = None
    """The latest time whose run was given up, because of startingDeadlineSeconds."""
    next_schedule_time: str | None = None
    """When it fires next."""
    last_run: str | None = None
    """Its latest finished run."""
    last_verdict: Literal["Pass", "Fail", "Inconclusive"] | None = None
    """That run's verdict."""
    last_completed_time: str | None = None
    """When a run that covered anything last completed, with any verdict."""
    last_successful_time: str | None = None
    """When a run last passed."""
    overdue_time: str | None = None
    """The second time that it fires after lastCompletedTime. By then another run should have completed."""
    baseline: str | None = None
    """The run that later ones are held against."""
    acceptance: Acceptance | None = None
    """The latest request to move the baseline."""
    sample_cursor: str | None = None
    """Where the rotating sample stands."""
    observed_generation: int | None = None
    """The generation of the spec that this status is about."""
    conditions: tuple[Condition, ...] = ()
    """Ready, which is false for a spec that cannot run."""
