"""A schedule's archive in the store: each run's roll-up, and every baseline it has had.

Each is a small sealed directory that never changes. They are stored under the schedule's name, so they outlive the
resource. The operator's Jobs call `store_rollup` and `accept`, and both are safe to interrupt and repeat.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from parity_runner.base.clock import timestamp
from parity_runner.base.errors import BadInput, CouldNotRun, StoreUnavailable
from parity_runner.base.wording import listed
from parity_runner.bundle.manifest import Sign, write_manifest
from parity_runner.bundle.reader import require
from parity_runner.bundle.store import Store
from parity_runner.fleet.offer import search_for_drift
from parity_runner.fleet.profile import Profiler
from parity_runner.fleet.rollup import Pool, roll_up
from parity_runner.formats import layout
from parity_runner.formats.baseline import Baseline, Profile
from parity_runner.formats.fields import FLEET_FORMAT_VERSION
from parity_runner.formats.fleet import Calendar, FleetFinding, FleetReason, FleetResult, Retest, Rollup, Target
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.report.fleet import render_rollup_html
from parity_runner.sealing.verify import verify_and_analyse
from parity_runner.spec.experiment import Spec
from parity_runner.spec.schedule import FleetSettings

_NIGHTS = 14


class Archive:
    def __init__(self, url: str, retry_timeout: float, sign: Sign | None = None) -> None:
        self.url = url
        self._retry_timeout = retry_timeout
        self._sign = sign

    def baseline(self) -> Baseline | None:
        """The latest sealed baseline. A damaged one is an error: going back to an earlier one could hide drift."""
        sealed = [number for number, name in self._baseline_files() if name == layout.MANIFEST]
        if not sealed:
            return None
        store = self._store(_baseline_path(max(sealed)))
        _verified_digest(store)
        return require(store, layout.REFERENCES, Baseline)

    def set_baseline(self, baseline: Baseline) -> None:
        number = max((number for number, _ in self._baseline_files()), default=0) + 1
        store = self._store(_baseline_path(number))
        if not store.create(layout.REFERENCES, baseline.encoded()):
            raise StoreUnavailable(f"{store.url}: another Job is storing a baseline")
        write_manifest(store, self._sign, FLEET_FORMAT_VERSION)

    def rollup(self, run: str) -> tuple[Rollup, Baseline, str] | None:
        """The roll-up, the references that the run agreed on, and the SHA-256 of the manifest."""
        store = self._store(layout.rollup_path(run))
        if store.get(layout.MANIFEST) is None:
            return None
        digest = _verified_digest(store)
        return require(store, layout.ROLLUP, Rollup), require(store, layout.REFERENCES, Baseline), digest

    def put_rollup(self, rollup: Rollup, references: Baseline) -> None:
        store = self._store(layout.rollup_path(rollup.run))
        store.put(layout.ROLLUP, rollup.encoded())
        store.put(layout.REFERENCES, references.encoded())
        self.root.put(layout.run_report_path(rollup.run), render_rollup_html(rollup).encode())
        write_manifest(store, self._sign, FLEET_FORMAT_VERSION)

    def calendar(self, run: str | None) -> Calendar:
        """It is only shown, so one that is gone or damaged begins anew."""
        with suppress(BadInput):
            if run and self.root.get(f"{layout.rollup_path(run)}/{layout.ROLLUP}"):
                return require(self._store(layout.rollup_path(run)), layout.ROLLUP, Rollup).calendar
        return Calendar()

    def every_baseline(self) -> list[Baseline]:
        numbers = (number for number, name in self._baseline_files() if name == layout.REFERENCES)
        return [require(self._store(_baseline_path(each)), layout.REFERENCES, Baseline) for each in numbers]

    @property
    def root(self) -> Store:
        return Store(self.url, retry_timeout=self._retry_timeout, create=True)

    def _store(self, path: str) -> Store:
        return Store(f"{self.url}/{path}", retry_timeout=self._retry_timeout, create=True)

    def _baseline_files(self) -> list[tuple[int, str]]:
        found = (re.fullmatch(r"(\d+)/(.+)", path) for path in self._store("baselines").paths())
        return [(int(each[1]), each[2]) for each in found if each]


def _baseline_path(number: int) -> str:
    return f"baselines/{number:06}"


def _verified_digest(store: Store) -> str:
    checked, _ = verify_and_analyse(store)
    if not (checked.intact and checked.manifest_sha256):
        raise CouldNotRun(f"{store.url}: is not intact ({checked.problems[0]}); restore it, or remove it")
    return checked.manifest_sha256


@dataclass(frozen=True)
class RunInputs:
    schedule: str
    run: str
    uid: str
    settings: FleetSettings
    targets: Sequence[Target]
    known_baseline: str | None
    """The run that the schedule's status names as its baseline."""
    spec: Spec | None = None
    """Of its experiments."""
    pool: Pool = field(default_factory=Pool)
    retests: Sequence[Retest] = ()
    may_retest: bool = False
    previous: str | None = None
    """The run whose calendar it continues."""


@dataclass(frozen=True)
class StoredRollup:
    rollup: Rollup
    manifest_sha256: str
    became_baseline: bool


def store_rollup(
    archive: Archive, inputs: RunInputs, open_store: Callable[[str], Store]
) -> StoredRollup | list[Retest]:
    """Stores nothing while there are retests to make."""
    if (stored := archive.rollup(inputs.run)) is None:
        rollup, references, retests = _build_rollup(inputs, archive.baseline(), open_store)
        if retests and inputs.may_retest:
            return retests
        calendar = _extended_calendar(archive.calendar(inputs.previous), rollup)
        archive.put_rollup(rollup.model_copy(update={"calendar": calendar}), references)
        stored = archive.rollup(inputs.run)
    if stored is None or stored[0].run_uid != inputs.uid:
        raise CouldNotRun(f"the store has a roll-up of another run named {inputs.run}; give this one a new name")
    rollup, references, digest = stored
    baseline = archive.baseline()
    if baseline is None and rollup.baseline is None and rollup.verdict is Verdict.PASS:
        archive.set_baseline(baseline := references)
    return StoredRollup(rollup, digest, baseline == references and rollup.baseline is None)


def _extended_calendar(old: Calendar, rollup: Rollup) -> Calendar:
    now, blank = {each.place: each.state[0] for each in rollup.targets}, "-" * len(old.runs)
    states = {place: (old.states.get(place, blank) + now.get(place, "-"))[-_NIGHTS:] for place in old.states | now}
    return Calendar(
        runs=[*old.runs, rollup.run][-_NIGHTS:],
        dates=[*old.dates, rollup.created_at[:10]][-_NIGHTS:],
        states={place: own for place, own in states.items() if own.strip("-")},
    )


def _build_rollup(
    inputs: RunInputs, baseline: Baseline | None, open_store: Callable[[str], Store]
) -> tuple[Rollup, Baseline, list[Retest]]:
    profiler, read_errors = Profiler(), []

    def profile_of(target: Target) -> Profile | None:
        try:
            if target.bundle:
                return profiler.read(open_store(target.bundle), target.place, target.manifest_sha256)
            if target.state == "Pass":
                raise BadInput(f"{target.place} has no bundle")
        except BadInput as error:
            read_errors.append(FleetFinding(reason=Reason.MISSING_EVIDENCE, members=[target.place], message=str(error)))
        return None

    profiles = [*filter(None, map(profile_of, inputs.targets))]
    retested = [(each, profile_of(each)) for each in inputs.retests]
    if inputs.known_baseline not in (None, baseline and baseline.run):
        message = f"the baseline {inputs.known_baseline} is not the one in the store; restore it there, or accept a run"
        names = [each.name for each in profiles]
        read_errors.append(FleetFinding(reason=FleetReason.NOT_COMPARABLE, members=names, message=message))
    result = roll_up(
        inputs.run, inputs.targets, profiles, baseline, inputs.settings, read_errors, open_store, inputs.pool, retested
    )
    outcome, search = result.outcome, _search_to_offer(inputs, result.outcome, baseline, profiles)
    if search and FleetReason.OUTPUT_DRIFTED in outcome.reasons[:1]:
        offer = f"; `kubectl parity fetch {inputs.run}` writes the search that finds the cause"
        outcome = outcome.model_copy(update={"statement": outcome.statement + offer})
    rollup = Rollup(
        **dict(outcome),
        search=search,
        schedule=inputs.schedule,
        run=inputs.run,
        run_uid=inputs.uid,
        created_at=timestamp(),
        baseline=baseline.run if baseline else None,
        baseline_latency_ratio=result.latency_ratio,
        targets=result.targets,
        drift=result.drift,
        retests=[*inputs.retests],
    )
    return rollup, result.references, result.retests


def _search_to_offer(
    inputs: RunInputs, outcome: FleetResult, baseline: Baseline | None, profiles: Sequence[Profile]
) -> dict[str, Any] | None:
    drifted = {name for each in outcome.findings if each.reason == FleetReason.OUTPUT_DRIFTED for name in each.members}
    first = next((each for each in profiles if each.name in drifted), None)
    if not (first and baseline and inputs.spec):
        return None
    return search_for_drift(inputs.run, inputs.spec, baseline.standards[first.device_type], first)


def accept(archive: Archive, run: str) -> str:
    """Types of device that the run did not cover keep their earlier references."""
    if (stored := archive.rollup(run)) is None:
        raise CouldNotRun(f"the store has no roll-up of {run}; name a run of this schedule that has completed")
    references = stored[1]
    if references.disputed:
        raise CouldNotRun(f"the devices of {run} were split or had different builds, so it cannot be a baseline")
    if not references.standards or any(len(each.references) < each.owed for each in references.standards.values()):
        raise CouldNotRun(f"{run} did not give every reference; accept a run that was measured in full")
    if cause := next(filter(None, (each.degenerate for each in references.standards.values())), None):
        raise CouldNotRun(f"the outputs of {run} are degenerate, so it cannot be a baseline: {cause}")
    old = archive.baseline()
    new = references.model_copy(update={"standards": (old.standards if old else {}) | references.standards})
    if new != old:
        archive.set_baseline(new)
    return f"{run} is the baseline for {listed(references.standards)}"
