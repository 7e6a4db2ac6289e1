"""Each arm's distance from the baseline, on every path that it was measured on, alone and under load."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from parity_runner.analysis.distance.figures import path_distance
from parity_runner.analysis.distance.positions import compared
from parity_runner.analysis.evidence.readings import DECODE, DistanceEvidence, LogprobReading
from parity_runner.analysis.evidence.series import Series
from parity_runner.formats.distance import REFERENCE, DistancePath, Figures, PathDistance
from parity_runner.model.datasets import Dataset
from parity_runner.model.reference import ReferenceRun
from parity_runner.model.scores import text_key
from parity_runner.plan import WorkloadPlan

_WELL_COVERED = 0.9
_Standards = Mapping[str, Sequence[LogprobReading]]


@dataclass(frozen=True)
class ArmDistance:
    workload: WorkloadPlan
    arm: str
    against: str
    """An arm, which is itself for the baseline, or REFERENCE."""
    paths: list[PathDistance]
    evidence: list[DistanceEvidence]
    decode_coverage: dict[bool, float]
    """By whether it was under load: the share of the tokens that it generated whose context somebody scored."""
    reference: ReferenceRun | None


def distances_of(series: Series, datasets: Mapping[str, Dataset]) -> list[ArmDistance]:
    return [
        each
        for workload in series.plan.workloads
        if workload.candidates
        for each in _of_workload(
            series, workload, datasets[workload.name].reference if workload.name in datasets else None
        )
    ]


def _of_workload(series: Series, workload: WorkloadPlan, reference: ReferenceRun | None) -> Iterator[ArmDistance]:
    evidence = {
        arm: [each.workloads[workload.name].distance for each in series.of(arm)] for arm in series.spec.arm_names
    }
    every = [each for own in evidence.values() for each in own]
    names = {source: name for each in reversed(every) for source, name in each.requests.items()}
    stored = reference.readings if reference else []
    texts = {
        key: text for own in (*(r.scores.texts for r in stored), *(e.texts for e in every)) for key, text in own.items()
    }
    shown = {text_key(text): text for text in texts.values()} | texts
    readings = {arm: [reading for each in own for reading in each.readings] for arm, own in evidence.items()}
    baseline = series.spec.arm_names[0]
    lone = [*map(LogprobReading.stored, stored)] if reference else readings[baseline]
    floors = [PathDistance.model_validate(each) for each in reference.floors] if reference else []
    for arm, own in readings.items():
        theirs = lone
        if any(each.scores.by_text for each in (*own, *lone)):
            own = [each.keyed_by_text(texts) for each in own]
            theirs = own if arm == baseline and not reference else [each.keyed_by_text(texts) for each in lone]
        paths, coverage = _paths(own, _lone_by_source(theirs), names, shown)
        if arm == baseline and not reference:
            floors = paths
        paths = [each.model_copy(update={"floor": _floor(each, floors)}) for each in paths]
        yield ArmDistance(
            workload, arm, REFERENCE if reference else baseline, paths, evidence[arm], coverage, reference
        )


def _lone_by_source(readings: Iterable[LogprobReading]) -> _Standards:
    found = defaultdict(list)
    for each in readings:
        if not each.under_load:
            found[each.source].append(each)
    return found


def _paths(
    own: Sequence[LogprobReading], standards: _Standards, names: Mapping[str, str], texts: Mapping[int, str]
) -> tuple[list[PathDistance], dict[bool, float]]:
    own_scorings = _lone_by_source(each for each in own if each.path != DECODE)
    paths = []
    coverage: dict[bool, float] = {}
    for path in get_args(DistancePath):
        for under_load in (False, True):
            is_self_scored = path == "self-scored decode"
            if is_self_scored and coverage.get(under_load, 1) >= _WELL_COVERED:
                continue
            kind, others = (DECODE, own_scorings) if is_self_scored else (path, standards)
            subjects = [each for each in own if (each.path, each.under_load) == (kind, under_load)]
            if kind == DECODE and subjects:
                coverage[under_load] = max(coverage.get(under_load, 0), _coverage(subjects, others))
            if parts := [part for each in subjects for part in compared(each, others.get(each.source, ()))]:
                paths.append(path_distance(path, under_load, parts, names, texts))
    return paths, coverage


def _coverage(subjects: Sequence[LogprobReading], standards: _Standards) -> float:
    reaches = (
        max((each.reach(other) for other in standards.get(each.source, ()) if other is not each), default=0)
        for each in subjects
    )
    return sum(reaches) / sum(len(each.tokens) for each in subjects)


def _floor(own: PathDistance, floors: Sequence[PathDistance]) -> Figures | None:
    """Two engines may score on different paths, and one may not score at all."""
    alike = [each for each in floors if each.under_load == own.under_load and each.path != "self-scored decode"]
    found = next((each for each in alike if each.path == own.path), alike[0] if alike else None)
    if found is None or own.path == "self-scored decode":
        return None
    return Figures(**{name: getattr(found, name) for name in Figures.model_fields})
