"""Shrinks the first of some failing waves that fails again, and confirms the result, within a time budget."""

import asyncio
from collections.abc import Awaitable, Sequence

from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import counted
from parity_runner.client.driver import Driver
from parity_runner.formats.records import Claim
from parity_runner.formats.shrink import Shrinking
from parity_runner.measure.shrink.bench import Bench, ServerLost
from parity_runner.measure.shrink.candidate import Candidate
from parity_runner.measure.shrink.confirmation import Confirmation
from parity_runner.measure.shrink.description import reduction_of
from parity_runner.measure.shrink.search import Search
from parity_runner.model.fields import seconds
from parity_runner.model.output import Output
from parity_runner.plan import WorkloadPlan

_SEARCH_SHARE = 0.75
"""The rest of the budget is kept for confirming."""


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
        confirmation = Confirmation(bench, search)
        early = await within(_SEARCH_SHARE, search.run(original))
        late = await within(1, confirmation.run())
        shortfall, waves = early or late, waves + bench.waves
        if chosen := confirmation.choice(cut_short=shortfall is not None):
            reduction = reduction_of(driver, workload, claim, original, chosen, redact)
        if shortfall or reduction:
            break
    else:
        shortfall = (
            f"{counted(len(failing), 'failing wave')} did not differ again from fresh references; the fault is "
            "rare, or needs what was sent before"
        )
    return Shrinking(reduction=reduction, shortfall=shortfall, waves=waves, seconds=round(now() - began, 1))
