"""Decides whether a block shrinks, and gives each of its findings a share of the budget."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from parity_runner.base.wording import counted
from parity_runner.bundle.reader import Attempt, read, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.shrink import Reduction, ShrinkResult
from parity_runner.measure.shrink.case import Case
from parity_runner.measure.shrink.description import Describer
from parity_runner.measure.shrink.failures import AttemptFailures
from parity_runner.measure.shrink.revival import Revival, ServerLost
from parity_runner.measure.shrink.search import Confirmation, Confirmed, Search
from parity_runner.measure.shrink.suspects import Suspect
from parity_runner.measure.shrink.tester import CaseTester
from parity_runner.model.fields import seconds
from parity_runner.model.verdict import Reason
from parity_runner.plan import ExperimentPlan
from parity_runner.spec.experiment import Spec

_SEARCH_SHARE = 0.75
"""The rest of a finding's share is kept for confirming."""
_NOT_LAST = "a server at a url is shrunk only in the last block that uses it"
_STOPPED = "the runner was stopped before it could shrink this"
_LASTS = "the server stays damaged, so it takes a new start for each try"


async def shrink(
    spec: Spec,
    plan: ExperimentPlan,
    store: Store,
    describer: Describer,
    revival: Revival,
    save: Callable[[ShrinkResult], None],
) -> None:
    """What is known is saved before anything is sent, and again after each finding."""
    claim = describer.claim
    own = [each for each in read_attempts(store) if (each.claim.arm, each.claim.series) == (claim.arm, claim.series)]
    failures, done = AttemptFailures(spec, plan, next(each for each in own if each.claim == claim)), _tried(store, own)
    every = ([Suspect(each, failures, describer.driver) for each in group] for group in failures.by_reason())
    usable = ([each for each in group if each.is_usable] for group in every)
    if not (groups := [group for group in usable if group and group[0].failure.symptom.reason not in done]):
        return
    url = spec.server_for(claim.arm).url
    # Nobody would start it again if shrinking killed it, and that would change the verdict.
    is_needed = bool(url) and any(spec.server_for(b.arm).url == url for b in plan.blocks if b.index > claim.index)
    shrinker = _Shrinker(describer, revival, spec.timeouts.shrink)
    outcomes = [shrinker.as_recorded(group[0], _NOT_LAST if is_needed else _STOPPED) for group in groups]
    now = asyncio.get_running_loop().time
    began = now()

    def store_outcomes(count: int) -> None:
        found = [each.reduction for each in outcomes if each.reduction]
        first = next((each for each in outcomes if each.reduction), outcomes[0])
        save(
            ShrinkResult(
                reduction=first.reduction,
                shortfall=first.shortfall,
                others=found[1:],
                tried=[group[0].failure.symptom.reason for group in groups[:count]],
                waves=shrinker.waves,
                seconds=round(now() - began, 1),
            )
        )

    store_outcomes(0)
    for at, group in enumerate(() if is_needed else groups):
        left = began + seconds(spec.timeouts.shrink) - now()
        outcomes[at] = await shrinker.reduce(group, left / (len(groups) - at))
        store_outcomes(at + 1)
    if url and shrinker.waves:
        # Whoever uses it next should find it up.
        with suppress(ServerLost):
            await revival.revive()


def _tried(store: Store, attempts: Sequence[Attempt]) -> set[Reason]:
    results = (read(store, f"{each.directory}/{layout.SHRINK}", ShrinkResult) for each in attempts)
    return {reason for result in results if result for reason in result.tried}


@dataclass(frozen=True)
class _Outcome:
    reduction: Reduction | None
    shortfall: str | None


class _Shrinker:
    def __init__(self, describer: Describer, revival: Revival, budget: str) -> None:
        self._describer = describer
        self._revival = revival
        self._budget = budget
        self._testers: list[CaseTester] = []

    @property
    def waves(self) -> int:
        return sum(each.waves for each in self._testers)

    def as_recorded(self, suspect: Suspect, shortfall: str, clean: int = 0, *, lasts: bool = False) -> _Outcome:
        failure = suspect.failure
        hit = suspect.as_recorded(aged=lasts)
        told = {"shortfall": shortfall, "is_recorded": True, "lasts": lasts, "one_in": failure.one_in}
        chosen = Confirmed(hit, [False] * clean)
        return _Outcome(self._describer.reduction(failure.workload, hit.sent.size, chosen, **told), shortfall)

    async def reduce(self, group: list[Suspect], share: float) -> _Outcome:
        began = asyncio.get_running_loop().time()

        async def within(part: float, work: Awaitable[None]) -> str | None:
            """Why the work was cut short."""
            try:
                async with asyncio.timeout_at(began + part * share):
                    await work
            except TimeoutError:
                return f"the budget of {self._budget} ran out; raise timeouts.shrink"
            except ServerLost as lost:
                return str(lost)
            return None

        first, workload = group[0], group[0].failure.workload
        group = [each for each in group if each.failure.workload is workload]
        ladders = [each.cases() for each in group]
        cases = [ladder[at] for at in range(max(map(len, ladders))) for ladder in ladders if at < len(ladder)]
        tester = self._tester(first, cases)
        search, lasting = Search(tester.attempt, share), list[bool]()

        async def find() -> None:
            await self._revival.revive()
            lasting.append(first.was_sound and await tester.lasts(cases[0].symptom, first.slot))
            tester.starts_afresh = any(lasting) and self._revival.restart is not None
            if tester.starts_afresh or not any(lasting):
                await search.run([first.as_recorded(aged=True).sent] if any(lasting) else cases)

        confirmation = Confirmation(tester, search)
        early = await within(_SEARCH_SHARE, find())
        shortfall = await within(1, confirmation.run()) if search.kept else None
        shortfall = early or shortfall
        if chosen := confirmation.choice(cut_short=shortfall is not None):
            told = {"shortfall": shortfall, "one_in": first.failure.one_in, "lasts": any(lasting)}
            return _Outcome(self._describer.reduction(workload, search.kept[0][0].size, chosen, **told), shortfall)
        if any(lasting):
            return self.as_recorded(first, shortfall or _LASTS, lasts=True)
        did = "differ again from fresh references" if cases[0].symptom.compares else "fail again"
        rare = f"{counted(len(group), 'failing wave')} did not {did}; the fault is rare, or needs what was sent before"
        return self.as_recorded(first, shortfall or rare, search.clean.get(first.as_recorded().sent, 0))

    def _tester(self, first: Suspect, cases: Sequence[Case]) -> CaseTester:
        recorded = first.failure.references
        slots = (slot for case in cases if case.symptom.compares for slot in case.watched.values())
        known = {slot.alone: recorded[slot.request.key] for slot in slots if slot.request.key in recorded}
        self._testers.append(CaseTester(self._describer.driver, first.failure.workload, self._revival, known))
        return self._testers[-1]
