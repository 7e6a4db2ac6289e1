"""Turns a failure into the cases that may show it again: its wave by itself, and then with more of what came before."""

from dataclasses import replace

from parity_runner.client.driver import Driver
from parity_runner.measure.shrink.case import Case, CaseStep, Slot
from parity_runner.measure.shrink.failures import AttemptFailures, Failure
from parity_runner.measure.shrink.history import History, LeadUp
from parity_runner.measure.shrink.tester import Reproduction
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Request
from parity_runner.workloads.relations import EndsAtTheStop, EqualsItsItems

_LONG_BEFORE_A_CRASH = 12


class Suspect:
    def __init__(self, failure: Failure, failures: AttemptFailures, driver: Driver) -> None:
        self.failure = failure
        self._failures = failures
        self._driver = driver
        self._history = History(failure.workload)
        self._steps: dict[int, CaseStep] = {}
        self._last = self._step(failure.number, is_last=True)

    @property
    def slot(self) -> Slot:
        return self._last.slots[self.failure.slot]

    @property
    def is_usable(self) -> bool:
        """A follow-up can be built only from an output that is still there."""
        return self.failure.slot < len(self._last.slots)

    @property
    def was_sound(self) -> bool:
        """Whether the request had been answered well alone, where requests are the user's own or made up."""
        failure, key = self.failure, self.slot.request.key
        if (
            failure.symptom.kind == "crash"
            or not failure.workload.compares_whole_replies
            or key not in failure.references
        ):
            return False
        if failure.symptom.kind != "invalid":
            return failure.symptom.kind == "error" or key in self._failures.confirmed.keys
        return not (self.slot.sources or failure.symptom.broken_rule(self.slot.request, failure.references[key], []))

    def cases(self) -> list[Case]:
        number, history = self.failure.number, self._history
        lead_ups = history.growing(number)
        if self.failure.symptom.kind == "crash":
            lead_ups += [history.likely(number, Reason.SERVER_CRASHED), history.latest(number, _LONG_BEFORE_A_CRASH)]
        return [*map(self._case, dict.fromkeys(lead_ups))]

    def as_recorded(self, *, aged: bool = False) -> Reproduction:
        failure = self.failure
        lead_up = self._history.likely(failure.number, Reason.NOT_REPEATABLE if aged else failure.symptom.reason)
        reference = failure.references.get(self.slot.request.key) if failure.symptom.compares else None
        return Reproduction(self._case(lead_up), failure.slot, failure.output, failure.check, reference)

    def _case(self, lead_up: LeadUp) -> Case:
        for at in (at for at, _ in lead_up if at not in self._steps):
            self._steps[at] = self._step(at, is_last=False)
        earlier = (replace(self._steps[at], times=times) for at, times in lead_up if self._steps[at].slots)
        return Case(self.failure.symptom, (*earlier, self._last))

    def _step(self, number: int, *, is_last: bool) -> CaseStep:
        wave, name = self.failure.workload.waves[number], self.failure.workload.name
        sent = (each for each in wave.requests if self._failures.was_sent(name, number, each.key))
        slots = (self._slot(each, is_checked=is_last) for each in sent)
        return CaseStep(replace(wave, requests=(), repeat=0), tuple(filter(None, slots)))

    def _slot(self, request: Request, *, is_checked: bool) -> Slot | None:
        if (payload := self._driver.built(request)) is None:
            return None
        is_ruled = is_checked and self.failure.symptom.kind == "invalid"
        relation = request.relation if is_ruled and self.failure.wave.gives_references else None
        check = request.check if is_ruled or (is_checked and request.check == "reference") else None
        sources: tuple[Slot | None, ...] = ()
        if relation and not isinstance(relation, EndsAtTheStop | EqualsItsItems):
            known = {each.key: each for each in self.failure.workload.references}
            sources = tuple(self._slot(known[key], is_checked=False) for key in relation.sources if key in known)
        own = replace(request, input=payload, follow_up=None, check=check, relation=relation, optional=False)
        return Slot(own, tuple(filter(None, sources)))
