"""The state of one ParitySchedule during a decision."""

from dataclasses import dataclass

from parity_operator.decision.owner import Owner
from parity_operator.resources.kinds import RUN, SCHEDULE, SCHEDULE_LABEL, Object, is_being_deleted, name_of
from parity_operator.resources.status import ScheduleStatus


@dataclass(frozen=True, kw_only=True)
class ScheduleState(Owner[ScheduleStatus]):
    kind = SCHEDULE
    name_label = SCHEDULE_LABEL

    @property
    def since(self) -> str | None:
        return self.status.acceptance.since if self.status.acceptance else None

    @property
    def active(self) -> list[Object]:
        runs = (
            run for run in self.observed.all(RUN) if "finishedAt" not in run["status"] and not is_being_deleted(run)
        )
        return sorted(runs, key=name_of)

    @property
    def finished(self) -> list[Object]:
        """The earliest first."""
        runs = (run for run in self.observed.all(RUN) if "finishedAt" in run["status"])
        return sorted(runs, key=lambda run: run["status"]["finishedAt"])
