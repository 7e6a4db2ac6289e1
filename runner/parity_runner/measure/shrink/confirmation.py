"""Tries the smallest candidates as the script will, with fresh references each time, and chooses one."""

from dataclasses import dataclass, field

from parity_runner.measure.shrink.bench import Bench, Hit
from parity_runner.measure.shrink.candidate import Candidate
from parity_runner.measure.shrink.search import Search
from parity_runner.model.output import Output

_TRIES = 5


@dataclass
class Confirmed:
    candidate: Candidate
    hit: Hit
    results: list[bool] = field(default_factory=list)
    scored: list[Output] = field(default_factory=list)
    """The differing request alone, with log-probs."""

    @property
    def rate(self) -> float:
        return sum(self.results) / max(_TRIES, len(self.results))


class Confirmation:
    """It may be cancelled at any point."""

    def __init__(self, bench: Bench, search: Search) -> None:
        self._bench = bench
        self._search = search
        self._tried: list[Confirmed] = []

    async def run(self) -> None:
        """A candidate may have failed by luck, or for what was sent before it. Then a larger one serves better."""
        for candidate, hit in reversed(self._search.kept):
            self._tried.append(current := Confirmed(candidate, hit))
            for _ in range(max(_TRIES, 2 * self._search.patience)):
                self._bench.forget_references()
                again = await self._bench.attempt(candidate)
                current.results.append(again is not None)
                current.hit = again or current.hit
            if current.rate >= self._search.rate / 2:
                break
        if chosen := self.choice(cut_short=False):
            chosen.scored = await self._bench.scored(chosen.candidate.slots[chosen.hit.slot])

    def choice(self, *, cut_short: bool) -> Confirmed | None:
        """When the work was cut short the server may have been stuck, so its clean tries refute nothing."""
        best = max(self._tried, key=lambda each: each.rate, default=None)
        return best if best and (best.rate or cut_short) else None
