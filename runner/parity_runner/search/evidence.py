"""What a search's steps have shown of each candidate, and of the fault."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Literal

from parity_runner.formats.search import ArmOutcome, State, StepOutcome
from parity_runner.model.verdict import Reason
from parity_runner.spec.search import Candidate, SearchSpec

Standing = State | Literal["Unclear"]
"""Unclear is one that a lone start cannot place. It must run beside the baseline."""

_MARGIN = 0.04
"""How far from its limit one start's ratio of times must lie to be believed until the confirmation."""


@dataclass(frozen=True)
class Observation:
    """One candidate in one step."""

    number: int
    outcome: StepOutcome
    arm: ArmOutcome
    is_beside_the_baseline: bool
    could_not_start: bool


@dataclass(frozen=True)
class Assessment:
    state: Standing
    reasons: tuple[str, ...] = ()
    message: str | None = None


class Evidence:
    def __init__(self, spec: SearchSpec) -> None:
        self.spec = spec
        self.steps: list[StepOutcome] = []
        self.seen: dict[Candidate, list[Observation]] = {}
        self.cleared: dict[Candidate, int] = {}
        """Those that failed and then did not again, each with the step in which they did not."""

    def add(self, outcome: StepOutcome) -> None:
        self.steps.append(outcome)
        arms = outcome.step.arms
        for place, (candidate, arm) in enumerate(zip(arms, outcome.arms, strict=True)):
            if outcome.step.expect[place : place + 1] == ("Observe",):
                # Its waves were not judged, and must not count as sound ones.
                cells = {cell: tally.model_copy(update={"waves": 0}) for cell, tally in arm.cells.items()}
                arm = arm.model_copy(update={"cells": cells})
            known = self.seen.setdefault(candidate, [])
            is_new = not (arm.finished or any(each.arm.finished for each in known))
            if self.spec.template.spec.gates.no_worse and len(arms) == 1:
                # That gate takes two arms, and under it this reason is no Fail.
                arm = arm.model_copy(update={"reasons": tuple(r for r in arm.reasons if r != Reason.BATCH_DEPENDENT)})
            # A step that ended early says nothing of an arm, unless that failed or is why it ended.
            if arm.reasons or is_new or not outcome.error:
                is_beside = arms[0] == self.spec.baseline != candidate
                known.append(
                    Observation(len(self.steps), outcome, arm, is_beside, is_new and outcome.blames_the_server)
                )

    def state(self, candidate: Candidate) -> Standing:
        return self.assessment(candidate).state

    def assessment(self, candidate: Candidate) -> Assessment:
        own = [each for each in self.seen.get(candidate, ()) if each.number >= self.cleared.get(candidate, 0)]
        if failed := [each.arm for each in own if each.arm.reasons]:
            reasons = dict.fromkeys(reason for each in failed for reason in each.reasons)
            return Assessment("Bad", tuple(reasons), failed[-1].message)
        if not own:
            return Assessment("Untested")
        last = own[-1]
        if last.outcome.error:
            return Assessment("Skipped" if last.could_not_start else "Untested", (), last.outcome.error)
        # Only a step that was given the rounds for it can leave a time open.
        is_brief = last.outcome.step.rounds in ("Once", 1)
        if doubts := tuple(each for each in last.arm.doubts if not (is_brief and each == Reason.TIMING_UNRESOLVED)):
            return Assessment("Skipped", doubts, last.arm.message)
        compared = [each for each in own if each.is_beside_the_baseline]
        if candidate == self.spec.baseline or candidate in self.cleared:
            return Assessment("Good")
        is_timed = any(each.outcome.step.rounds not in ("Once", 1) for each in compared)
        return (
            (None if compared else self._by_references(last.arm))
            or (None if is_timed else self._by_speed(candidate))
            or Assessment("Good")
        )

    def _by_references(self, arm: ArmOutcome) -> Assessment | None:
        """Against those that the baseline gave in steps of its own, on the same card."""
        known = next((each.arm.references for each in self.seen.get(self.spec.baseline, ()) if each.arm.references), {})
        if not (self.spec.compares_references and (known or arm.references)):
            return None
        pairs = [(known[key], arm.references[key]) for key in known.keys() & arm.references.keys()]
        if not pairs or any(old[0] != new[0] for old, new in pairs):
            return Assessment("Unclear")
        if differing := sum(old != new for old, new in pairs):
            message = f"{differing:,} of {len(pairs):,} references differed from the baseline's"
            return Assessment("Bad", (Reason.ARMS_DIFFER,), message)
        return None

    def _by_speed(self, candidate: Candidate) -> Assessment | None:
        """Only where some candidate was shown to be Slower."""
        gate = self.spec.template.spec.gates.max_slowdown
        places = {place for own in self.seen.values() for each in own for place in each.arm.slower}
        if not (gate and places):
            return None
        limits = {str(metric): 1 + limit for metric, limit in gate.limits.items()}
        ratios = {place: self._ratio(candidate, *place) for place in sorted(places)}
        excesses = [math.log(ratio / limits[metric]) for (_, metric), ratio in ratios.items() if ratio]
        if not excesses or abs(excess := sum(excesses) / len(excesses)) < _MARGIN:
            return Assessment("Unclear")
        message = f"it took {geometric_mean(filter(None, ratios.values())):.2f} times as long as the baseline"
        return Assessment("Bad", (Reason.SLOWER,), message) if excess > 0 else None

    def looks_slower(self, candidate: Candidate) -> bool:
        gate = self.spec.template.spec.gates.max_slowdown
        limits = gate.limits.items() if gate else ()
        return any(
            (self._ratio(candidate, cell, metric) or 0) > 1 + limit
            for metric, limit in limits
            for cell in self.times(candidate, metric)
        )

    def _ratio(self, candidate: Candidate, cell: str, metric: str) -> float | None:
        new, old = (self.times(each, metric).get(cell) for each in (candidate, self.spec.baseline))
        return new / old if new and old else None

    def times(self, candidate: Candidate, metric: str = "latency", step: int | None = None) -> dict[str, float]:
        """By cell, over all its steps or in one."""
        found: dict[str, list[float]] = {}
        for each in self.seen.get(candidate, ()):
            for cell, tally in each.arm.cells.items():
                if metric in tally.seconds and step in (None, each.number):
                    found.setdefault(cell, []).append(tally.seconds[metric])
        return {cell: geometric_mean(values) for cell, values in found.items()}

    def latency_ratio(self, candidate: Candidate, other: Candidate, step: int | None = None) -> float | None:
        new, old = self.times(candidate, step=step), self.times(other, step=step)
        return geometric_mean(new[cell] / old[cell] for cell in cells) if (cells := sorted(new.keys() & old)) else None

    def of_the_bad(self) -> Iterator[Observation]:
        for candidate, own in self.seen.items():
            if any(each.arm.reasons for each in own) and self.state(candidate) == "Bad":
                yield from own
