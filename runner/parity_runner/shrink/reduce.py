"""Shrinks the first of some failing waves that fails again, and confirms the result, within a time budget."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

from parity_runner.measure.driver import Driver
from parity_runner.output import Output
from parity_runner.phrases import counted
from parity_runner.plan import WorkloadPlan
from parity_runner.records import Claim
from parity_runner.redaction import Redactor
from parity_runner.shrink.bench import Bench, Hit, ServerLost
from parity_runner.shrink.candidate import Candidate
from parity_runner.shrink.description import parting_of, reduction_of
from parity_runner.shrink.result import Shrinking
from parity_runner.shrink.search import Search
from parity_runner.spec.fields import seconds

_SEARCH_SHARE = 0.75
"""The rest of the budget is kept for confirming."""
_CONFIRMATIONS = 5


@dataclass
class _Confirmation:
    """Tries the best candidate as the script will: with fresh references each time."""

    bench: Bench
    search: Search
    results: list[bool] = field(default_factory=list)
    latest: Hit | None = None
    scored: list[Output] = field(default_factory=list)

    async def run(self) -> None:
        kept = self.search.kept
        while kept:
            for _ in range(max(_CONFIRMATIONS, 2 * self.search.patience)):
                self.bench.forget_references()
                hit = await self.bench.attempt(kept[-1][0])
                self.results.append(hit is not None)
                self.latest = hit or self.latest
            if self.latest:
                self.scored = await self.bench.scored(kept[-1][0].slots[self.latest.slot])
                return
            # It failed only for what had been sent before it. A larger one may stand by itself.
            kept.pop()
            self.results.clear()


async def shrink(
    driver: Driver,
    failing: Sequence[tuple[WorkloadPlan, Candidate]],
    references: dict[str, Output],
    claim: Claim,
    budget: str,
    redact: Redactor,
) -> Shrinking:
    now = asyncio.get_running_loop().time
    began, waves = now(), 0
    reduction = shortfall = None

    async def within(share: float, work: Awaitable[None]) -> str | None:
        """Why the work was cut short."""
        try:
            async with asyncio.timeout_at(began + share * seconds(budget)):
                await work
        except TimeoutError:
            return f"the budget of {budget} ran out; raise timeouts.shrink"
        except ServerLost as lost:
            return f"the server stopped answering ({lost})"
        return None

    for workload, original in failing:
        bench = Bench(driver, workload, original, references)
        search = Search(bench.attempt)
        confirmation = _Confirmation(bench, search)
        shortfall = await within(_SEARCH_SHARE, search.run(original))
        late = await within(1, confirmation.run())
        waves += bench.waves
        if search.kept:
            best, hit = search.kept[-1]
            parting = parting_of(claim, best, confirmation.latest or hit, confirmation.scored, redact)
            reduction = reduction_of(driver, workload, original, best, parting, confirmation.results, redact)
        if (shortfall := shortfall or late) or reduction:
            break
    else:
        shortfall = (
            f"{counted(len(failing), 'failing wave')} did not differ again from fresh references; the fault is "
            "rare, or needs what was sent before"
        )
    return Shrinking(reduction=reduction, shortfall=shortfall, waves=waves, seconds=round(now() - began, 1))
