"""Gives a strategy the outcome of each step that it asks for, and stops it at the first that has not run.

So a strategy is plain sequential code, which runs from its beginning for every decision.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import counted, listed
from parity_runner.formats.search import StepOutcome
from parity_runner.model.fields import seconds
from parity_runner.model.verdict import Reason
from parity_runner.search.evidence import Evidence, Observation, Standing
from parity_runner.search.rate import Rate, rate_of, thorough
from parity_runner.spec.rounds import MAX_ROUNDS, Repeat, Rounds
from parity_runner.spec.search import Candidate, SearchSpec, Step, label

_MAX_MEASUREMENTS = 2
_CHANCE = 0.005
"""How likely it may be that luck alone put all of an erratic fault's failing starts on one side."""


@dataclass(frozen=True)
class Conclusion:
    statement: str
    answer: Candidate | None = None
    """Only one that is proven."""
    error: str | None = None


class Needed(Exception):
    def __init__(self, step: Step) -> None:
        self.step = step


class GaveUp(Exception):
    def __init__(self, statement: str, error: str | None = None) -> None:
        self.conclusion = Conclusion(statement, error=error)


class Trials(Evidence):
    def __init__(self, spec: SearchSpec, outcomes: Sequence[StepOutcome]) -> None:
        super().__init__(spec)
        self.standing = ""
        """What is known so far, for people. The strategy keeps it up to date."""
        self.has_moved = False
        self._outcomes = outcomes
        self._template = spec.template.spec
        self._is_erratic = False

    @property
    def starts(self) -> int:
        return sum(arm.starts for each in self.steps for arm in each.arms)

    @property
    def starts_left(self) -> int:
        return self.spec.budget.starts - self.starts

    @property
    def seconds(self) -> float:
        return round(sum(each.seconds for each in self.steps), 3)

    @property
    def rate(self) -> Rate | None:
        return self._rate_of([*self.of_the_bad()])

    def _rate_of(self, bad: Sequence[Observation]) -> Rate | None:
        return rate_of(bad, seconds(self.spec.budget.time) / self.spec.budget.starts)

    @property
    def rounds(self) -> Rounds:
        """Of an experiment that decides. One round cannot resolve a time or a rate."""
        gates, asked = self._template.gates, self._template.rounds
        return "Auto" if asked == 1 and (gates.max_slowdown or gates.no_worse) else asked

    def judge(self, candidate: Candidate) -> Standing:
        """With as few starts as tell good from bad."""
        if self.state(candidate) == "Untested":
            self._probe(candidate)
        if self.state(candidate) == "Unclear":
            self.run("compare", [self.spec.baseline, candidate], self.rounds)
        return self.state(candidate)

    def _probe(self, candidate: Candidate, repeat: Repeat | None = None) -> None:
        is_paired = self.spec.needs_pairs and candidate != self.spec.baseline
        needs_two = any(each.arm.differs_between_starts for each in self.of_the_bad())
        self.run("probe", [*[self.spec.baseline] * is_paired, candidate], 1 if needs_two else "Once", repeat)

    def holds_up(self, candidate: Candidate) -> bool:
        """For one that is to be recommended. One pass says little of a rare fault."""
        own = self.seen[candidate]
        repeat = thorough(own[-1].arm, starts=1)
        if repeat and self.state(candidate) == "Good" and all(each.outcome.step.repeat != repeat for each in own):
            self._probe(candidate, repeat)
        return self.state(candidate) == "Good"

    def require_a_good_baseline(self) -> None:
        baseline = self.spec.baseline
        if (state := self.judge(baseline)) != "Good":
            found = self.assessment(baseline)
            reasons = f" ({', '.join(found.reasons)})" if found.reasons else ""
            if state == "Bad":
                fix = "begin with an earlier build" if self.spec.bisect else "look in the server's own settings"
                raise GaveUp(f"No culprit: {label(baseline)} is bad already{reasons}; {fix}.")
            raise self.without_a_baseline()

    def without_a_baseline(self) -> GaveUp:
        found, name = self.assessment(self.spec.baseline), label(self.spec.baseline)
        statement = f"Nothing can be compared with {name}, since it could not be judged: {found.message}"
        return GaveUp(statement, None if found.reasons else found.message)

    def look_thoroughly(self, candidate: Candidate) -> bool:
        """For a candidate that should be bad, and passed one start. False if that has been done."""
        earlier = [each.outcome.step for each in self.seen[candidate] if each.outcome.step.purpose != "probe"]
        # A slowdown needs rounds, and repeats would only make each of them long.
        is_slow = not earlier and self.looks_slower(candidate)
        repeat = None if is_slow else thorough(self.seen[candidate][-1].arm, starts=2)
        if any(each.purpose == "confirm" or each.repeat == repeat for each in earlier):
            return False
        self.run("compare", [self.spec.baseline, candidate], self.rounds, repeat)
        return True

    def measure(self, bad: Candidate) -> None:
        """Until the fault has shown often enough to tell how rare it is."""
        while (rate := self.rate) and not rate.is_known:
            if sum(each.step.purpose == "measure" for each in self.steps) >= _MAX_MEASUREMENTS:
                return
            self.run("measure", [bad], "Once", rate.to_measure())

    def confirm(self, good: Sequence[Candidate], bad: Candidate) -> bool:
        """On fresh blocks in ABBA order. Whatever refutes it stays in the evidence, for the strategy to go on from."""
        baseline, gates = self.spec.baseline, self._template.gates
        # A limit is on the whole way from the baseline, which no one step need exceed.
        arms = [*dict.fromkeys([*[baseline] * bool(self.spec.needs_pairs or gates.max_slowdown), *good, bad])]
        is_slower = self.assessment(bad).reasons == (Reason.SLOWER,)
        # An arm that is expected to fail does not end rounds: Auto before the good one is decided.
        expect = ("Exact",) * (len(arms) - 1) + (Reason.SLOWER.value,) if is_slower else ()
        # Its own rate may be lower than that of all the bad ones together.
        rates = (each.to_tell() for each in (self.rate, self._rate_of(self.seen[bad])) if each)
        repeat = max(filter(None, rates), key=lambda each: each.times, default=None)
        outcome = self.run("confirm", arms, self.rounds, repeat, expect)
        shown = outcome.arms[-1]
        if not shown.reasons:
            self.cleared[bad] = len(self.steps)
        self._is_erratic |= shown.failed < shown.finished and any(each.arm.reasons for each in self.seen[bad])
        # A crash ends its start, so no number of waves can stand in for starts.
        crashing = [own for own in self.seen.values() if any(Reason.SERVER_CRASHED in e.arm.reasons for e in own)]
        self._is_erratic |= any(each.arm.failed < each.arm.finished for own in crashing for each in own)
        if not shown.reasons or outcome.error or any(self.state(each) != "Good" for each in (baseline, *good)):
            return False
        return not self._is_erratic or all(self._chance_of_luck(each, bad) <= _CHANCE for each in good)

    def _chance_of_luck(self, good: Candidate, bad: Candidate) -> float:
        """Fisher's exact test, on the starts of the steps that confirmed this pair."""
        own = (each for each in self.steps if each.step.purpose == "confirm" and each.step.arms[-1] == bad)
        pairs = [(each.arms[each.step.arms.index(good)], each.arms[-1]) for each in own if good in each.step.arms]
        clean, suspect = (sum(pair[side].finished for pair in pairs) for side in (0, 1))
        failed = sum(pair[1].failed for pair in pairs)
        return math.comb(suspect, failed) / math.comb(clean + suspect, failed)

    def run(
        self,
        purpose: str,
        arms: Sequence[Candidate],
        rounds: Rounds,
        repeat: Repeat | None = None,
        expect: Sequence[str] = (),
    ) -> StepOutcome:
        """By default the failing waves are repeated as often as the fault's rate calls for."""
        affordable = min(self._template.max_rounds or MAX_ROUNDS, self.starts_left // (2 * len(arms)))
        step = Step.model_validate(
            {
                "purpose": purpose,
                "arms": arms,
                "rounds": rounds,
                "maxRounds": max(1, affordable) if rounds == "Auto" else None,
                "repeat": repeat or ((rate := self.rate) and rate.to_tell()) or None,
                "expect": expect,
            }
        )
        if len(self.steps) == len(self._outcomes):
            self._require_budget(step.min_starts)
            raise Needed(step)
        if (outcome := self._outcomes[len(self.steps)]).step != step:
            raise BadInput(f"step {len(self.steps) + 1} is not the one that this search asks for; start a new search")
        self.add(outcome)
        self._require_one_card(outcome)
        is_explained = any(self.seen[each][-1].could_not_start for each in arms if self.seen[each])
        if outcome.error and not is_explained:
            self._require_budget(0)
            raise GaveUp(f"Step {len(self.steps)} ended early: {outcome.error}", outcome.error)
        return outcome

    def _require_budget(self, starts: int) -> None:
        budget = self.spec.budget
        if starts > self.starts_left:
            spent = f"The budget of {counted(budget.starts, 'start')} ran out; raise budget.starts."
        elif self.seconds >= seconds(budget.time):
            spent = f"The budget of {budget.time} ran out; raise budget.time."
        else:
            return
        raise GaveUp(f"{spent} {self.standing}".strip())

    def _require_one_card(self, outcome: StepOutcome) -> None:
        fix = "to go on all the same, tolerate DeviceUnproven"
        if unproven := [each for each in outcome.arms if Reason.DEVICE_UNPROVEN in each.doubts]:
            why = next((each.message for each in unproven if not each.reasons), "see its findings")
            raise GaveUp(f"Step {len(self.steps)} cannot be shown to have used one card ({why}); {fix}.")
        first = next((each for each in self.steps if each.devices), outcome)
        if outcome.devices and (outcome.node, outcome.devices) != (first.node, first.devices):
            self.has_moved = True
            if Reason.DEVICE_UNPROVEN not in self._template.gates.tolerate:
                places = (f"{listed(each.devices)} of {each.node}" for each in (outcome, first))
                raise GaveUp(f"Step {len(self.steps)} ran on {', and the first on '.join(places)}; {fix}.")
