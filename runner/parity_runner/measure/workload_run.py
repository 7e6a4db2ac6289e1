"""One workload while a block runs it: which wave comes next, and which have differed from their references.

The verdict never rests on this: the analysis works from the stored records.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from parity_runner.analysis.checker import CheckedOutput, Checker
from parity_runner.formats.records import WaveRecord
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Request, Validator, Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.workloads.kind import WorkloadHistory

_WITHOUT_EVENTS = {"event_times": None, "event_tokens": None}
"""They take more memory than the rest of a reply."""


def _may_be_invalid(request: Request) -> bool:
    return isinstance(request.check, Validator) and request.check.reason is Reason.INVALID_OUTPUT


@dataclass(frozen=True)
class MismatchedWave:
    workload: WorkloadPlan
    number: int
    requests: set[str]
    """Those that differed."""

    @property
    def wave(self) -> Wave:
        return self.workload.waves[self.number]


class WorkloadRun:
    def __init__(self, planned: WorkloadPlan, choose_waves: Callable[[WorkloadHistory], Iterable[Wave]]) -> None:
        self.planned = planned
        self._choose_waves = choose_waves
        self._checker = Checker(applies_rules=False)
        self.references = self._checker.references
        self._history = WorkloadHistory(self.references)
        self._chosen: list[Wave] = []
        self._mismatched: dict[int, set[str]] = {}

    def waves(self) -> Iterator[Wave]:
        """Each one's record must be noted before the next is asked for."""
        yield from self.planned.waves
        for wave in self._choose_waves(self._history):
            self._chosen.append(wave)
            yield wave
        self._note(self._checker.finish())

    def note(self, record: WaveRecord) -> None:
        self._history.last_outputs = record.outputs
        validated = {each.key: each for each in record.requests if _may_be_invalid(each)}
        self._history.validated += (
            (record.wave, validated[each.request], each.model_copy(update=_WITHOUT_EVENTS))
            for each in record.outputs
            if each.request in validated and not each.error
        )
        self._note(self._checker.check(record))

    def _note(self, checked: Iterable[CheckedOutput]) -> None:
        for each in checked:
            if each.result.differing and each.record.number is not None:
                self._mismatched.setdefault(each.record.number, set()).add(each.request.key)
                self._history.mismatched.add(each.request.key)

    @cached_property
    def as_run(self) -> WorkloadPlan:
        """Once all its waves have been sent."""
        return self.planned.extended_by(self._chosen)

    @property
    def mismatched(self) -> list[MismatchedWave]:
        return [MismatchedWave(self.as_run, number, requests) for number, requests in self._mismatched.items()]
