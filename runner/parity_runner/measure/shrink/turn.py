"""Decides whether a block shrinks, and which of its failing waves it begins with."""

from parity_runner.base.redaction import Redactor
from parity_runner.bundle.reader import read, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.client.driver import Driver
from parity_runner.formats import layout
from parity_runner.formats.records import Claim
from parity_runner.formats.shrink import Shrinking
from parity_runner.measure.shrink.candidate import Candidate
from parity_runner.measure.shrink.reduce import shrink
from parity_runner.measure.suspects import Failing, Suspects
from parity_runner.plan import Plan

_MOST_WAVES = 3


async def shrink_if_due(
    plan: Plan, claim: Claim, store: Store, driver: Driver, suspects: Suspects, redact: Redactor
) -> Shrinking | None:
    if not (plan.spec.shrink and suspects.failing) or _had_its_turn(store, claim):
        return None
    url = plan.spec.server_for(claim.arm).url
    if url and any(plan.spec.server_for(later.arm).url == url for later in plan.blocks[claim.index + 1 :]):
        # Nobody would start it again if shrinking killed it, and that would change the verdict.
        return Shrinking(shortfall="a server at a url is shrunk only in the last block that uses it")
    distinct = {
        Candidate.of(each.workload, each.number, driver.payload_of): each.workload for each in _by_promise(suspects)
    }
    chosen = [(workload, candidate) for candidate, workload in distinct.items()][:_MOST_WAVES]
    return await shrink(driver, chosen, suspects.references, claim, plan.spec.timeouts.shrink, redact)


def _had_its_turn(store: Store, claim: Claim) -> bool:
    own = (each for each in read_attempts(store) if (each.claim.arm, each.claim.series) == (claim.arm, claim.series))
    results = (read(store, f"{each.directory}/{layout.SHRINK}", Shrinking) for each in own)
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
