"""Which finished experiments have samples, and for how many of their cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from parity_operator.metrics.schedules import Runs
from parity_operator.resources.kinds import EXPERIMENT, Object
from parity_operator.runtime.cache import Cache
from parity_operator.runtime.reports import PackedReport

MAX_CELLS = 5000
"""Over all experiments. A cell has up to 17 series."""

Place = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Shown:
    """Two that are equal have the same samples."""

    place: Place
    version: str
    reports: tuple[PackedReport, ...]
    cells: int
    experiment: Object = field(compare=False)


def shown(cache: Cache, runs: Runs) -> Iterator[Shown]:
    room = MAX_CELLS
    for place, experiment in sorted(_by_place(cache, runs).items(), key=lambda each: _rank(each[1]), reverse=True):
        reports = tuple(cache.reports(experiment))
        cells = min(room, sum(report.cells for report in reports))
        room -= cells
        yield Shown(place, experiment["metadata"]["resourceVersion"], reports, cells, experiment)


def shown_name(experiment: Object) -> tuple[str, str]:
    return experiment["metadata"]["namespace"], experiment.get("schedule") or experiment["metadata"]["name"]


def _rank(experiment: Object) -> tuple[bool, bool, str, str]:
    """In a fleet too large for all of its cells, those of the targets that did not pass matter most."""
    status, scheduled = experiment["status"], "owner" in experiment
    return scheduled, scheduled and status.get("verdict") != "Pass", status["finishedAt"], experiment["metadata"]["uid"]


def _by_place(cache: Cache, runs: Runs) -> dict[Place, Object]:
    """Of two that would have the same labels, the later: a repeated series would spoil the whole scrape."""
    targets = {each.get("uid"): each for run in runs.values() for each in run["status"].get("targets", ())}
    finished = (each for each in cache.all(EXPERIMENT) if "finishedAt" in each["status"])
    found: dict[Place, Object] = {}
    for experiment in sorted(finished, key=lambda each: each["status"]["finishedAt"]):
        if where := targets.get(experiment["metadata"]["uid"]) if experiment.get("owner") else experiment["status"]:
            found[*shown_name(experiment), where.get("node", ""), ",".join(where.get("devices", ()))] = experiment
    return found
