"""Sends a case, and tells whether it shows its symptom."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from parity_runner.analysis.compare import compare_outputs
from parity_runner.client.driver import Driver
from parity_runner.client.sockets import allow_sockets
from parity_runner.measure.shrink.bodies import reopened
from parity_runner.measure.shrink.case import Case, CaseStep, Slot
from parity_runner.measure.shrink.revival import Revival, ServerLost
from parity_runner.measure.shrink.symptom import Symptom
from parity_runner.model.output import REFUSALS, CheckResult, Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Wave
from parity_runner.plan import WorkloadPlan

ALONE = Wave("before", ())
_CRASH_DELAY_SECONDS = 0.1
_WATCH_SECONDS = 1.0
_LASTING_TRIES = 3


@dataclass(frozen=True)
class Reproduction:
    sent: Case
    slot: int
    """In the last step."""
    output: Output | None
    """None for a crash."""
    check: CheckResult
    reference: Output | None = None


def takes_references_last(driver: Driver, workload: WorkloadPlan, case: Case) -> bool:
    """Where a request can be kept from reading the cache and not from filling it, as on llama-server."""
    if not _outlasts_a_try(driver, case):
        return False
    slot = case.last.slots[0]
    calls = (
        driver.call_of(workload, each, slot.request, slot.payload, "") for each in (ALONE, replace(ALONE, cache="Kept"))
    )
    return len({slot.payload.encode(call, driver.engine) for call in calls}) > 1


def _outlasts_a_try(driver: Driver, case: Case) -> bool:
    return case.keeps_cache and driver.cache_mode == "Disabled"


class CaseTester:
    def __init__(self, driver: Driver, workload: WorkloadPlan, revival: Revival, known: dict[Slot, Output]) -> None:
        """`known` holds the block's references, which spare a wide wave as many lone requests."""
        self.waves = 0
        self.starts_afresh = False
        """Whether each try gets a new server, since the last has left it damaged."""
        self._driver = driver
        self._workload = workload
        self._revival = revival
        self._references = known
        self._steady: dict[Slot, bool] = {}

    def forget_references(self) -> None:
        self._references.clear()
        self._steady.clear()

    async def attempt(self, case: Case) -> Reproduction | None:
        symptom, driver = case.symptom, self._driver
        self._revival.is_dead |= self.starts_afresh
        if symptom.kind in ("crash", "error") or self.starts_afresh:
            await self._revival.revive()
        if _outlasts_a_try(driver, case):
            # What an earlier try left in the cache would make the steps that put it there look needless.
            seed = secrets.randbits(32)
            case = case.changed(lambda slot: slot.asking(input=reopened(slot.payload, seed)))
        needed = [each for slot in case.watched.values() for each in self._needs(symptom, slot)]
        late = takes_references_last(driver, self._workload, case)
        if not (late or await self._take_references(needed)):
            return None
        if symptom.kind == "crash":
            death = await self._death_of(case)
            return Reproduction(case, 0, None, CheckResult((), (), problem=death)) if death else None
        outputs = await self._run(case)
        if any(map(symptom.is_error, outputs)):
            # The error may be the server's last word.
            await self._revival.death(outputs)
        elif any(map(_failed, outputs)):
            await self._require_alive(outputs)
        if late and not await self._take_references(needed):
            return None
        for at, slot in case.watched.items():
            check = self._shown(symptom, slot, outputs[at], case.last.template)
            if check and await self._has_the_same_cause(case, slot, outputs[at]):
                return Reproduction(case, at, outputs[at], check, self._references.get(slot.alone))
        return None

    async def lasts(self, symptom: Symptom, slot: Slot) -> bool:
        """Whether a request that was once answered well now fails by itself, so that nothing fresh can be trusted."""
        for _ in range(_LASTING_TRIES):
            (output,) = await self._exchange(ALONE, [slot.alone])
            if not self._shown(symptom, slot.alone, output, ALONE):
                return False
        return True

    async def scored(self, slot: Slot) -> list[Output]:
        """The slot alone with log-probs, which give the margin. Empty if the server refuses them."""
        workload = replace(self._workload, compare=(*self._workload.compare, "logprobs"))
        return [each for each in await self._exchange(ALONE, [slot.alone], workload) if not each.error]

    def _needs(self, symptom: Symptom, slot: Slot) -> Sequence[Slot]:
        return [slot.alone] if symptom.compares else slot.sources

    async def _take_references(self, slots: Sequence[Slot]) -> bool:
        for slot in slots:
            if slot not in self._references:
                (output,) = outputs = await self._exchange(ALONE, [slot])
                if output.error:
                    await self._require_alive(outputs)
                    return False
                self._references[slot] = output
        return True

    async def _run(self, case: Case) -> list[Output]:
        """Gives the outputs of the last step."""
        outputs: list[Output] = []
        for step in case.steps:
            for repeat in range(step.times):
                if repeat or step is case.steps[0]:
                    await self._forget_cache(case)
                outputs = await self._exchange(step.template, step.slots)
        return outputs

    async def _death_of(self, case: Case) -> str | None:
        """The requests of a dead engine may hang, so its health is watched meanwhile."""
        sending = asyncio.create_task(self._run(case))
        try:
            while not (await asyncio.wait([sending], timeout=_WATCH_SECONDS))[0]:
                if death := await self._revival.death(()):
                    return death
        finally:
            sending.cancel()
        await asyncio.sleep(_CRASH_DELAY_SECONDS)
        return await self._revival.death(sending.result())

    async def _forget_cache(self, case: Case) -> None:
        self._driver.forget_kept_cache()
        if case.keeps_cache and self._driver.cache_mode == "Reset":
            await self._driver.reset_cache()

    def _shown(self, symptom: Symptom, slot: Slot, output: Output, wave: Wave) -> CheckResult | None:
        if output.error or symptom.kind == "error":
            return CheckResult((), (), problem=output.error) if symptom.is_error(output) else None
        if symptom.kind == "invalid":
            return symptom.broken_rule(slot.request, output, [self._references[each] for each in slot.sources])
        reference, streamed = self._references[slot.alone], wave.streamed or slot.request.streamed
        check = compare_outputs(
            reference, output, self._workload.compare, streamed=streamed and not output.embeddings, timed=wave.as_timed
        )
        return check if symptom.is_shown_by(check, slot.request, reference, output) else None

    async def _has_the_same_cause(self, case: Case, slot: Slot, output: Output) -> bool:
        """The batch, the cache or the stream cannot be blamed for a request that also fails without."""
        symptom, wave, control = case.symptom, case.last.template, slot.alone
        if self.starts_afresh:
            return True
        if symptom.reason is Reason.STREAM_DIFFERS or output.status in REFUSALS:
            wave = ALONE
        elif symptom.kind == "differs" and symptom.reason is not Reason.NOT_REPEATABLE:
            wave, control = replace(wave, cache="Isolated"), control.sent(streamed=slot.request.streamed)
        else:
            return True
        if case.steps == (CaseStep(wave, (control,)),):
            return True
        if control not in self._steady:
            (again,) = await self._exchange(wave, [control])
            self._steady[control] = not (again.error or self._shown(symptom, control, again, wave))
        return self._steady[control]

    async def _require_alive(self, outputs: Sequence[Output]) -> None:
        if death := await self._revival.death(outputs):
            raise ServerLost(f"the server stopped answering ({death})")

    async def _exchange(
        self, template: Wave, slots: Sequence[Slot], workload: WorkloadPlan | None = None
    ) -> list[Output]:
        # Slots that began with one key may have been cut to different lengths.
        wave = replace(
            template, requests=tuple(replace(s.request, key=f"{s.request.key}#{at}") for at, s in enumerate(slots))
        )
        allow_sockets(wave.width)
        self.waves += 1
        return (await self._driver.send(workload or self._workload, wave, None)).outputs


def _failed(output: Output) -> bool:
    return bool(output.error) and not output.cancelled
