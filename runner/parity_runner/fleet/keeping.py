"""What the operator's Jobs do to a schedule's archive. Each can be cut short and done again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from parity_runner.base.clock import timestamp
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.wording import listed
from parity_runner.bundle.store import Store
from parity_runner.fleet.archive import Archive
from parity_runner.fleet.profile import Profiler
from parity_runner.fleet.rollup import roll_up
from parity_runner.formats.baseline import Baseline, Profile
from parity_runner.formats.fleet import FleetFinding, FleetReason, Rollup, Target
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.spec.schedule import FleetSettings


@dataclass(frozen=True)
class RunInputs:
    schedule: str
    run: str
    uid: str
    settings: FleetSettings
    targets: Sequence[Target]
    known_baseline: str | None
    """The run that the schedule takes for its baseline."""


@dataclass(frozen=True)
class StoredRollup:
    rollup: Rollup
    manifest_sha256: str
    became_baseline: bool


def store_rollup(archive: Archive, night: RunInputs, opened: Callable[[str], Store]) -> StoredRollup:
    if (stored := archive.rollup(night.run)) is None:
        archive.keep(*_rolled_up(night, archive.baseline(), opened))
        stored = archive.rollup(night.run)
    if stored is None or stored[0].run_uid != night.uid:
        raise CouldNotRun(f"the store has a roll-up of another run named {night.run}; give this one a new name")
    rollup, references, digest = stored
    baseline = archive.baseline()
    if baseline is None and rollup.baseline is None and rollup.verdict is Verdict.PASS:
        archive.set_baseline(baseline := references)
    return StoredRollup(rollup, digest, baseline == references and rollup.baseline is None)


def _rolled_up(night: RunInputs, baseline: Baseline | None, opened: Callable[[str], Store]) -> tuple[Rollup, Baseline]:
    profiler, doubts = Profiler(), []
    profiles: list[Profile] = []
    for target in night.targets:
        try:
            if target.bundle:
                profiles.append(profiler.read(opened(target.bundle), target.place, target.manifest_sha256))
            elif target.state == "Pass":
                raise BadInput(f"{target.place} has no bundle")
        except BadInput as error:
            doubts.append(FleetFinding(reason=Reason.MISSING_EVIDENCE, members=[target.place], message=str(error)))
    if night.known_baseline not in (None, baseline and baseline.run):
        message = f"the baseline {night.known_baseline} is not the store's; restore it there, or accept a run"
        names = [each.name for each in profiles]
        doubts.append(FleetFinding(reason=FleetReason.NOT_COMPARABLE, members=names, message=message))
    rolled = roll_up(night.run, night.targets, profiles, baseline, night.settings, doubts)
    rollup = Rollup(
        **dict(rolled.outcome),
        schedule=night.schedule,
        run=night.run,
        run_uid=night.uid,
        created_at=timestamp(),
        baseline=baseline.run if baseline else None,
        baseline_latency_ratio=rolled.latency_ratio,
        targets=rolled.targets,
    )
    return rollup, rolled.references


def accept(archive: Archive, run: str) -> str:
    """Types of device that the run did not cover keep the standard that they had."""
    if (stored := archive.rollup(run)) is None:
        raise CouldNotRun(f"the store has no roll-up of {run}; name a run of this schedule that has completed")
    references = stored[1]
    if references.disputed:
        raise CouldNotRun(f"the devices of {run} were split or had different builds, so it sets no one standard")
    if not references.standards or any(len(each.references) < each.owed for each in references.standards.values()):
        raise CouldNotRun(f"{run} did not give every reference; accept a run that was measured in full")
    old = archive.baseline()
    if (
        new := references.model_copy(update={"standards": (old.standards if old else {}) | references.standards})
    ) != old:
        archive.set_baseline(new)
    return f"{run} is the baseline for {listed(references.standards)}"
