"""Delta debugging: drops requests, then release rules, then cuts lengths, for as long as the fault stays."""

import math
from collections.abc import Awaitable, Callable
from functools import partial

from parity_runner.measure.shrink.bench import Hit
from parity_runner.measure.shrink.candidate import Candidate, Slot

_FIRST_TRIES = 10
_FIRST_HITS = 3
_MISSED = 0.05
"""The share of candidates that may be given up though they fail as often as the whole wave."""
_MOST_PATIENCE = 12

_Cut = Callable[[Slot, int], Slot]


class Search:
    """It may be cancelled at any point; `kept` then ends with the best so far."""

    def __init__(self, attempt: Callable[[Candidate], Awaitable[Hit | None]]) -> None:
        self.kept: list[tuple[Candidate, Hit]] = []
        self.rate = 1.0
        """How often the whole wave failed."""
        self.patience = 1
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
            self.patience = min(_MOST_PATIENCE, math.ceil(math.log(_MISSED) / math.log(1 - self.rate)))

    async def _keeps(self, candidate: Candidate | None) -> bool:
        """It takes three hits, since one may be luck that the reader of a bug report would not have."""
        if candidate is None or candidate == self._best or candidate in self._rejected:
            return False
        if await self._hit(candidate) and await self._hit(candidate) and (hit := await self._hit(candidate)):
            self.kept.append((candidate, hit))
            return True
        self._rejected.add(candidate)
        return False

    async def _hit(self, candidate: Candidate) -> Hit | None:
        for _ in range(self.patience):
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

    def _cut(self, cut: _Cut, only: int | None, most: int) -> Candidate:
        return self._best.changed(lambda slot: cut(slot, most), only)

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
