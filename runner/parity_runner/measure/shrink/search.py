"""Delta debugging: drops requests, then release rules, then cuts lengths, and confirms the smallest failing wave."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from parity_runner.measure.shrink.candidate import Candidate, Slot
from parity_runner.measure.shrink.tester import CandidateTester, Reproduction
from parity_runner.model.output import Output

_FIRST_TRIES = 10
_FIRST_HITS = 3
_MISSED = 0.05
"""The share of candidates that may be given up though they fail as often as the whole wave."""
_MAX_CLEAN_TRIES = 12

_Cut = Callable[[Slot, int], Slot]


class Search:
    """It may be cancelled at any point; `kept` then ends with the best so far."""

    def __init__(self, attempt: Callable[[Candidate], Awaitable[Reproduction | None]]) -> None:
        self.kept: list[tuple[Candidate, Reproduction]] = []
        self.rate = 1.0
        """How often the whole wave failed."""
        self.max_clean_tries = 1
        """After this many clean tries in a row, a candidate is given up."""
        self._attempt = attempt
        self._rejected: set[Candidate] = set()

    @property
    def _best(self) -> Candidate:
        return self.kept[-1][0]

    async def run(self, original: Candidate) -> None:
        await self._gauge(original)
        steps = 0
        # Shorter requests can make another one needless, and the other way round.
        while steps < len(self.kept):
            steps = len(self.kept)
            await self._drop_requests()
            await self._drop_rules()
            if (token := self.kept[-1][1].check.token) is not None:
                await self._keeps(self._cut(Slot.with_output_of, None, token + 1))
            await self._shorten(Slot.with_output_of, lambda slot: slot.output_length)
            await self._shorten(Slot.with_prompt_of, lambda slot: slot.prompt_length)

    async def _gauge(self, original: Candidate) -> None:
        """How often the whole wave fails decides how many tries a smaller one gets."""
        hits = tries = 0
        while tries < _FIRST_TRIES and hits < _FIRST_HITS:
            tries += 1
            if hit := await self._attempt(original):
                hits += 1
                self.kept[:] = [(original, hit)]
        if 0 < hits < tries:
            self.rate = hits / tries
            self.max_clean_tries = min(_MAX_CLEAN_TRIES, math.ceil(math.log(_MISSED) / math.log(1 - self.rate)))

    async def _keeps(self, candidate: Candidate | None) -> bool:
        """It must fail three times, since one failure may be chance and would not reproduce for the report's reader."""
        if candidate is None or candidate == self._best or candidate in self._rejected:
            return False
        if await self._hit(candidate) and await self._hit(candidate) and (hit := await self._hit(candidate)):
            self.kept.append((candidate, hit))
            return True
        self._rejected.add(candidate)
        return False

    async def _hit(self, candidate: Candidate) -> Reproduction | None:
        for _ in range(self.max_clean_tries):
            if hit := await self._attempt(candidate):
                return hit
        return None

    async def _drop_requests(self) -> None:
        count = len(self._best.slots)
        while count > 1:
            count, start = math.ceil(count / 2), 0
            while start < len(self._best.slots):
                if not await self._keeps(self._best.without(start, count)):
                    start += count

    async def _drop_rules(self) -> None:
        await self._keeps(self._best.changed(lambda slot: slot.released_at(None)))
        if self._best.width < len(self._best.slots) and not await self._keeps(self._best.limited_to(None)):
            await self._bisect(2, self._best.width, lambda width: self._best.limited_to(width))

    async def _shorten(self, cut: _Cut, length: Callable[[Slot], int]) -> None:
        """All together first: a fault of equal prompts or lengths survives no cut of one alone."""
        every = self._best.fills + self._best.slots
        await self._bisect(1, max(map(length, every)), partial(self._cut, cut, None))
        for at, slot in enumerate(self._best.fills + self._best.slots if len(every) > 1 else ()):
            await self._bisect(1, length(slot), partial(self._cut, cut, at))

    def _cut(self, cut: _Cut, only: int | None, limit: int) -> Candidate:
        return self._best.changed(lambda slot: cut(slot, limit), only)

    async def _bisect(self, least: int, failing: int, candidate: Callable[[int], Candidate]) -> None:
        if least >= failing or await self._keeps(candidate(least)):
            return
        clean = least
        while failing - clean > 1:
            middle = (clean + failing) // 2
            if await self._keeps(candidate(middle)):
                failing = middle
            else:
                clean = middle


_TRIES = 5


@dataclass
class Confirmed:
    candidate: Candidate
    hit: Reproduction
    results: list[bool] = field(default_factory=list)
    scored: list[Output] = field(default_factory=list)
    """The differing request alone, with log-probs."""

    @property
    def rate(self) -> float:
        return sum(self.results) / max(_TRIES, len(self.results))


class Confirmation:
    """It may be cancelled at any point."""

    def __init__(self, tester: CandidateTester, search: Search) -> None:
        self._tester = tester
        self._search = search
        self._tried: list[Confirmed] = []

    async def run(self) -> None:
        """A candidate may have failed by chance, or because of earlier requests. Then a larger one is better."""
        for candidate, hit in reversed(self._search.kept):
            self._tried.append(current := Confirmed(candidate, hit))
            for _ in range(max(_TRIES, 2 * self._search.max_clean_tries)):
                self._tester.forget_references()
                again = await self._tester.attempt(candidate)
                current.results.append(again is not None)
                current.hit = again or current.hit
            if current.rate >= self._search.rate / 2:
                break
        if chosen := self.choice(cut_short=False):
            chosen.scored = await self._tester.scored(chosen.candidate.slots[chosen.hit.slot])

    def choice(self, *, cut_short: bool) -> Confirmed | None:
        """When the work was cut short the server may have been stuck, so its clean tries refute nothing."""
        best = max(self._tried, key=lambda each: each.rate, default=None)
        return best if best and (best.rate or cut_short) else None
