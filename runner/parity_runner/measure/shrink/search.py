"""Delta debugging: drops steps, requests, rules and fields, cuts lengths, and confirms the smallest failing case."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from parity_runner.measure.shrink.case import Case, Slot
from parity_runner.measure.shrink.tester import CaseTester, Reproduction
from parity_runner.model.output import Output

_FIRST_TRIES = 10
_HITS = 3
_MISSED = 0.05
"""The share of smaller cases that may be given up though they fail as often as the whole case."""
_MAX_CLEAN_TRIES = 12
_SHARE_TO_GAUGE = 0.1
_SHARE_TO_REPEAT = 0.01
"""Of the budget. A slow case is believed after fewer hits."""
_FEW = 8
"""Changing each of more requests than this would cost more tries than it gains."""
_EXACT_UP_TO = 32

_Cut = Callable[[Slot, int], Slot]


class Search:
    """It may be cancelled at any point; `kept` then ends with the best so far."""

    def __init__(self, attempt: Callable[[Case], Awaitable[Reproduction | None]], seconds: float) -> None:
        self.kept: list[tuple[Case, Reproduction]] = []
        self.rate = 1.0
        """How often the whole case failed."""
        self.max_clean_tries = 1
        """After this many clean tries in a row, a case is given up."""
        self.clean: dict[Case, int] = {}
        """How often each whole case was sent before any failed."""
        self._attempt = attempt
        self._seconds = seconds
        self._rejected: set[Case] = set()

    @property
    def _best(self) -> Case:
        return self.kept[-1][0]

    async def run(self, cases: Sequence[Case]) -> None:
        await self._find(cases)
        steps, is_first = 0, True
        # Shorter requests can make another one needless, and the other way round.
        while self.kept and (steps < len(self.kept) or is_first):
            is_first, steps = not steps, len(self.kept)
            await self._drop_steps()
            await self._drop_requests(-1, roughly=is_first)
            if (token := self.kept[-1][1].check.token) is not None:
                await self._keeps(self._cut(Slot.with_output_of, None, token + 1))
            for at in range(-len(self._best.steps), -1):
                await self._lighten(at)
            await self._drop_rules()
            await self._drop_fields()
            await self._shorten(Slot.with_output_of, lambda slot: slot.output_length)
            await self._shorten(Slot.with_prompt_of, lambda slot: slot.prompt_length)

    async def _find(self, cases: Sequence[Case]) -> None:
        """Each case gets an equal share of the time until one fails, so a cheap one gets more tries."""
        spent = dict.fromkeys(cases, 0.0)
        while left := [each for each in spent if self.clean.get(each, 0) < _FIRST_TRIES]:
            case, began = min(left, key=spent.__getitem__), time.monotonic()
            if hit := await self._attempt(case):
                self.kept.append((case, hit))
                await self._gauge(self.clean.get(case, 0) + 1, began)
                return
            spent[case] += time.monotonic() - began
            self.clean[case] = self.clean.get(case, 0) + 1

    async def _gauge(self, tries: int, began: float) -> None:
        """How often the whole case fails decides how many tries a smaller one gets."""
        hits = 1
        while tries < _FIRST_TRIES and hits < _HITS and time.monotonic() - began < _SHARE_TO_GAUGE * self._seconds:
            tries += 1
            hits += await self._attempt(self._best) is not None
        if hits < tries:
            self.rate = hits / tries
            self.max_clean_tries = min(_MAX_CLEAN_TRIES, math.ceil(math.log(_MISSED) / math.log(1 - self.rate)))

    async def _keeps(self, case: Case | None) -> bool:
        """It must fail three times, since one failure may be chance and would not reproduce for the report's reader."""
        if case is None or case == self._best or case in self._rejected:
            return False
        began, hits = time.monotonic(), 0
        while hit := await self._hit(case):
            hits += 1
            if hits == _HITS or (self.rate == 1 and time.monotonic() - began > _SHARE_TO_REPEAT * self._seconds):
                self.kept.append((case, hit))
                return True
        self._rejected.add(case)
        return False

    async def _hit(self, case: Case) -> Reproduction | None:
        for _ in range(self.max_clean_tries):
            if hit := await self._attempt(case):
                return hit
        return None

    async def _drop(
        self, size: Callable[[], int], without: Callable[[int, int], Case | None], *, roughly: bool = False
    ) -> None:
        """Halves first, and then ever smaller parts. Of many, single ones are left for when all else is done."""
        count = size() + (size() == 1)
        while count > (math.ceil(size() / _FEW) if roughly else 1):
            count, start = math.ceil(count / 2), 0
            while start < size():
                if not await self._keeps(without(start, count)):
                    start += count

    async def _drop_steps(self) -> None:
        await self._drop(lambda: len(self._best.steps) - 1, lambda *part: self._best.without_steps(*part))
        for at, step in enumerate(self._best.steps):
            await self._bisect(1, step.times, partial(self._repeated, at))

    def _repeated(self, at: int, times: int) -> Case:
        return self._best.with_step(at, replace(self._best.steps[at], times=times))

    async def _drop_requests(self, step: int, *, roughly: bool) -> None:
        await self._drop(
            lambda: len(self._best.steps[step].slots),
            lambda *part: self._best.without_slots(step, *part),
            roughly=roughly,
        )

    async def _lighten(self, at: int) -> None:
        """An earlier step is mostly load, of which no one request matters."""
        step = self._best.steps[at]
        brief = replace(step, slots=tuple(slot.with_output_of(1) for slot in step.slots))
        await self._keeps(self._best.with_step(at, brief))
        await self._drop_requests(at, roughly=True)

    async def _drop_rules(self) -> None:
        for change in [*self._best.plainer()]:
            await self._keeps(change(self._best))
        last = self._best.last.wave
        if last.limit and last.limit < len(last.requests) and not await self._keeps(self._best.limited_to(None)):
            await self._bisect(2, last.width, lambda width: self._best.limited_to(width))

    async def _drop_fields(self) -> None:
        for at in self._few():
            tried = 0
            while simpler := [*self._best.slots[at].simpler()][tried:]:
                case = self._best.changed(partial(_in_place_of, simpler[0]), at)
                tried += not (case.watched and await self._keeps(case))

    def _few(self) -> list[int]:
        """The places of the requests in small steps."""
        sizes = [len(step.slots) for step in self._best.steps for _ in step.slots]
        return [at for at, size in enumerate(sizes) if size <= _FEW]

    async def _shorten(self, cut: _Cut, length: Callable[[Slot], int]) -> None:
        """All together first: a fault of equal prompts or lengths survives no cut of one alone."""
        await self._bisect(1, max(map(length, self._best.slots)), partial(self._cut, cut, None))
        for at in self._few() if len(self._best.slots) > 1 else ():
            await self._bisect(1, length(self._best.slots[at]), partial(self._cut, cut, at))

    def _cut(self, cut: _Cut, only: int | None, limit: int) -> Case:
        return self._best.changed(lambda slot: cut(slot, limit), only)

    async def _bisect(self, least: int, failing: int, case_of: Callable[[int], Case]) -> None:
        """A long length is found only roughly."""

        async def fails(length: int) -> bool:
            return (cut := case_of(length)) == self._best or await self._keeps(cut)

        if least >= failing or await fails(least):
            return
        clean = least
        while failing - clean > (1 if failing <= _EXACT_UP_TO else failing // 8):
            middle = (clean + failing) // 2
            if await fails(middle):
                failing = middle
            else:
                clean = middle


def _in_place_of(new: Slot, old: Slot) -> Slot:
    return new


_TRIES = 5


@dataclass
class Confirmed:
    hit: Reproduction
    results: list[bool] = field(default_factory=list)
    scored: list[Output] = field(default_factory=list)
    """The differing request alone, with log-probs."""

    @property
    def rate(self) -> float:
        return sum(self.results) / max(_TRIES, len(self.results))


class Confirmation:
    """It may be cancelled at any point."""

    def __init__(self, tester: CaseTester, search: Search) -> None:
        self._tester = tester
        self._search = search
        self._tried: list[Confirmed] = []

    async def run(self) -> None:
        """A case may have failed by chance, or because of earlier requests. Then a larger one is better."""
        for case, hit in reversed(self._search.kept):
            self._tried.append(current := Confirmed(hit))
            for _ in range(max(_TRIES, 2 * self._search.max_clean_tries)):
                # The references of a wide wave would take longer than the wave.
                if len(case.watched) <= _FEW or not current.results:
                    self._tester.forget_references()
                again = await self._tester.attempt(case)
                current.results.append(again is not None)
                current.hit = again or current.hit
            if current.rate >= self._search.rate / 2:
                break
        if (chosen := self.choice(cut_short=False)) and chosen.hit.sent.symptom.compares:
            chosen.scored = await self._tester.scored(chosen.hit.sent.last.slots[chosen.hit.slot])

    def choice(self, *, cut_short: bool) -> Confirmed | None:
        """When the work was cut short the server may have been stuck, so its clean tries refute nothing."""
        best = max(self._tried, key=lambda each: each.rate, default=None)
        if best and best.rate:
            return best
        return self._tried[-1] if self._tried and cut_short else None
