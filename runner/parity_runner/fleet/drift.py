"""Gives a drift its size, from what two bundles stored. No server scores anything again."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from parity_runner.analysis.distance.figures import figures_of, share_interval
from parity_runner.analysis.distance.positions import compared
from parity_runner.base.errors import BadInput, ParityError
from parity_runner.bundle.store import Store
from parity_runner.fleet.profile import LoneReadings, analyse_as_sealed, lone_readings
from parity_runner.formats.baseline import Profile, SealedBundle
from parity_runner.formats.drift import Drift, WorkloadDrift
from parity_runner.model.output import first_difference

_KEPT_READINGS = 3
"""The baseline's, the majority's and those of the bundle that is being compared with both."""


class DriftMeter:
    """Readings are too large to keep for a whole fleet. So a bundle is read again, once for all that equal it."""

    def __init__(self, open_store: Callable[[str], Store] = Store) -> None:
        self._open_store = open_store
        self._readings: dict[str, LoneReadings] = {}
        self._unreadable: dict[SealedBundle, str] = {}
        self._measured: dict[tuple[str, str], list[WorkloadDrift]] = {}
        self._without_kl: dict[str, str] = {}

    @property
    def caveats(self) -> list[str]:
        return [
            f"the distance from {name} is from tokens alone and has no KL, since {cause}"
            for name, cause in self._without_kl.items()
        ]

    def drifts(self, old: Profile, members: Iterable[Profile]) -> list[Drift]:
        alike: dict[str, list[Profile]] = defaultdict(list)
        for each in members:
            alike[_outputs_sha256(each)].append(each)
        return [
            Drift(members=[each.name for each in group], against=old.name, workloads=found)
            for group in alike.values()
            if (found := self._between(old, group[0]))
        ]

    def describe(self, old: Profile, new: Profile) -> str:
        """A sentence without its full stop. It is empty if nothing gives a size."""
        found = max(self._between(old, new), key=lambda each: each.size, default=None)
        if not (found and found.top1_disagreement and any(found.size)):
            return ""
        share = f"{found.top1_disagreement.estimate * 100:.3g}%"
        kl = f" (KL {found.kl.estimate:.3g})" if found.kl else ""
        return f"After the same text, the next token differs {share} of the time{kl}"

    def _between(self, old: Profile, new: Profile) -> list[WorkloadDrift]:
        if (key := (_outputs_sha256(old), _outputs_sha256(new))) not in self._measured:
            found = (*_of_tokens(old, new), *self._of_logprobs(old, new))
            self._measured[key] = [*{(each.arm, each.workload): each for each in found}.values()]
        return self._measured[key]

    def _of_logprobs(self, old: Profile, new: Profile) -> Iterator[WorkloadDrift]:
        if new.readings_sha256 is None:
            return
        try:
            subjects, standards = self._readings_of(new), self._readings_of(old)
        except ParityError as error:
            self._without_kl.setdefault(old.name, str(error))
            return
        for (arm, workload), own in subjects.items():
            theirs = standards.get((arm, workload), {})
            parts = [
                part
                for source, each in own.items()
                if source in theirs and theirs[source].scores.by_text == each.scores.by_text
                # Equal bundles share their readings, and a reading is never compared with itself.
                for part in compared(replace(each), [theirs[source]])
            ]
            if parts and (figures := figures_of(parts)).kl:
                yield WorkloadDrift(**dict(figures), arm=arm, workload=workload, basis="logprobs")

    def _readings_of(self, profile: Profile) -> LoneReadings:
        bundle, key = profile.bundle, profile.readings_sha256
        if not (bundle and key):
            raise BadInput(f"{profile.name} names no bundle with log-probs of these outputs")
        if (found := self._readings.pop(key, None)) is None:
            if cause := self._unreadable.get(bundle):
                raise BadInput(cause)
            try:
                _, analysis = analyse_as_sealed(self._open_store(bundle.url), bundle.manifest_sha256)
            except ParityError as error:
                self._unreadable[bundle] = cause = f"a bundle could not be read ({error})"
                raise BadInput(cause) from None
            found = lone_readings(analysis.series)
        self._readings = dict([*self._readings.items(), (key, found)][-_KEPT_READINGS:])
        return found


def _outputs_sha256(profile: Profile) -> str:
    """Log-probs can differ where the references, which may compare only tokens, are equal."""
    references = sorted((key, each.input_sha256, each.fingerprint) for key, each in profile.references.items())
    return hashlib.sha256(repr((profile.readings_sha256, references)).encode()).hexdigest()


def _of_tokens(old: Profile, new: Profile) -> Iterator[WorkloadDrift]:
    outputs: dict[tuple[str, str], list[tuple[bool, int]]] = defaultdict(list)
    changed = set()
    for key, reference in new.references.items():
        if (theirs := old.references.get(key)) and theirs.tokens and reference.tokens:
            arm, _, request = key.partition(" ")
            place = (arm, request.partition("/")[0])
            outputs[place].append(_until_divergence(theirs.tokens, reference.tokens))
            if theirs.fingerprint != reference.fingerprint:
                changed.add(place)
    for (arm, workload), own in outputs.items():
        diverged, positions = np.array(own, float).T
        if share := share_interval(diverged, positions, may_differ=(arm, workload) in changed):
            yield WorkloadDrift(
                arm=arm,
                workload=workload,
                basis="tokens",
                kl=None,
                top1_disagreement=share,
                logprob_change=None,
                tokens=int(positions.sum()),
                sequences=len(own),
                covered_mass=None,
            )


def _until_divergence(old: Sequence[int], new: Sequence[int]) -> tuple[bool, int]:
    """Whether they diverge, and how many positions have the same tokens before them."""
    at = first_difference(old, new)
    return (False, len(new)) if at is None else (True, at + 1)
