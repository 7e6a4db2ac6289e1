"""What a schedule keeps of its runs in status, and which of them it deletes."""

from collections.abc import Iterable, Iterator

from parity_operator.decision.actions import Action, Delete
from parity_operator.resources.kinds import RUN, is_being_deleted, name_of
from parity_operator.schedules.state import ScheduleState
from parity_runner.spec.schedule import ScheduleSpec


def with_history(schedule: ScheduleState) -> ScheduleState:
    """Status is stored before any run is pruned, so none of this is lost with the runs."""
    status, runs = schedule.status, schedule.observed.all(RUN)
    results = [run["status"] for run in schedule.finished]
    completed = (r for r in results if r["phase"] == "Completed" and any("bundle" in t for t in r.get("targets", ())))
    schedule = schedule.update(
        active=tuple(map(name_of, schedule.active)),
        last_schedule_time=_latest(status.last_schedule_time, (run["spec"].get("scheduledFor") for run in runs)),
        last_completed_time=_latest(status.last_completed_time, (each["finishedAt"] for each in completed)),
        last_successful_time=_latest(
            status.last_successful_time, (each["finishedAt"] for each in results if each["verdict"] == "Pass")
        ),
    )
    sampled = (run["status"] for run in runs if "sampleCursor" in run["status"])
    if latest := max(sampled, key=lambda each: each["startedAt"], default=None):
        schedule = schedule.update(sample_cursor=latest["sampleCursor"])
    for run in schedule.finished:
        own = name_of(run) if run["status"].get("becameBaseline") else None
        baseline = schedule.status.baseline or run["status"].get("baseline") or own
        schedule = schedule.update(last_run=name_of(run), last_verdict=run["status"]["verdict"], baseline=baseline)
    return schedule


def _latest(known: str | None, times: Iterable[str | None]) -> str | None:
    return max(filter(None, [known, *times]), default=None)


def prune_runs(schedule: ScheduleState, spec: ScheduleSpec) -> Iterator[Action]:
    runs = [run for run in schedule.finished if not is_being_deleted(run)]
    for passed, limit in ((True, spec.successful_runs_history_limit), (False, spec.failed_runs_history_limit)):
        alike = [run for run in runs if (run["status"]["verdict"] == "Pass") == passed]
        yield from (Delete(run) for run in alike[::-1][limit:] if run is not runs[-1])
