"""Decides whether a block shrinks, and shrinks the first of its failing waves that fails again, within a budget."""

import asyncio
from collections.abc import Awaitable, Sequence

from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import counted
from parity_runner.bundle.reader import read, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.client.driver import Driver
from parity_runner.formats import layout
from parity_runner.formats.records import AttemptClaim
from parity_runner.formats.shrink import ShrinkResult
from parity_runner.measure.reruns import Failing, Suspects
from parity_runner.measure.shrink.candidate import Candidate
from parity_runner.measure.shrink.description import reduction_of
from parity_runner.measure.shrink.search import Confirmation, Search
from parity_runner.measure.shrink.tester import CandidateTester, ServerLost
from parity_runner.model.fields import seconds
from parity_runner.model.output import Output
from parity_runner.plan import ExperimentPlan, WorkloadPlan

_MAX_WAVES = 3


async def shrink_if_due(
    plan: ExperimentPlan, claim: AttemptClaim, store: Store, driver: Driver, suspects: Suspects, redact: Redactor
) -> ShrinkResult | None:
    if not (plan.spec.shrink and suspects.failing) or _had_its_turn(store, claim):
        return None
    url = plan.spec.server_for(claim.arm).url
    if url and any(plan.spec.server_for(later.arm).url == url for later in plan.blocks[claim.index + 1 :]):
        # Nobody would start it again if shrinking killed it, and that would change the verdict.
        return ShrinkResult(shortfall="a server at a url is shrunk only in the last block that uses it")
    distinct = {
        Candidate.of(each.workload, each.number, driver.payload_of): each.workload for each in _by_promise(suspects)
    }
    chosen = [(workload, candidate) for candidate, workload in distinct.items()][:_MAX_WAVES]
    return await shrink(driver, chosen, suspects.references, claim, plan.spec.timeouts.shrink, redact)


def _had_its_turn(store: Store, claim: AttemptClaim) -> bool:
    own = (each for each in read_attempts(store) if (each.claim.arm, each.claim.series) == (claim.arm, claim.series))
    results = (read(store, f"{each.directory}/{layout.SHRINK}", ShrinkResult) for each in own)
    return any(result and result.waves for result in results)


def _by_promise(suspects: Suspects) -> list[Failing]:
    """First what the load alone is to blame for, then what shows token IDs, then what is small already."""
    lone = [each for each in suspects.failing if each.workload.waves[each.number].cell is None]
    streams_differ = any(each.workload.waves[each.number].streamed for each in lone)
    unstable = {request for each in lone for request, _ in each.differing}

    def promise(failing: Failing) -> tuple[bool, bool, bool, int]:
        wave = failing.workload.waves[failing.number]
        also_alone = (wave.streamed and streams_differ) or all(key in unstable for key, _ in failing.differing)
        return also_alone, also_alone and wave.width > 1, wave.streamed, len(wave.requests)

    return sorted(suspects.failing, key=promise)


_SEARCH_SHARE = 0.75
"""The rest of the budget is kept for confirming."""


async def shrink(
    driver: Driver,
    failing: Sequence[tuple[WorkloadPlan, Candidate]],
    references: dict[str, Output],
    claim: AttemptClaim,
    budget: str,
    redact: Redactor,
) -> ShrinkResult:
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
        tester = CandidateTester(driver, workload, original, references)
        search = Search(tester.attempt)
        confirmation = Confirmation(tester, search)
        early = await within(_SEARCH_SHARE, search.run(original))
        late = await within(1, confirmation.run())
        shortfall, waves = early or late, waves + tester.waves
        if chosen := confirmation.choice(cut_short=shortfall is not None):
            reduction = reduction_of(driver, workload, claim, original, chosen, redact)
        if shortfall or reduction:
            break
    else:
        shortfall = (
            f"{counted(len(failing), 'failing wave')} did not differ again from fresh references; the fault is "
            "rare, or needs what was sent before"
        )
    return ShrinkResult(reduction=reduction, shortfall=shortfall, waves=waves, seconds=round(now() - began, 1))
