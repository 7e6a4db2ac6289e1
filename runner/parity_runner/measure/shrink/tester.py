"""Sends a candidate, and tells whether it differs from its references."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from parity_runner.analysis.compare import compare_outputs
from parity_runner.client.driver import Driver
from parity_runner.measure.shrink.candidate import Candidate, Slot
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Wave
from parity_runner.plan import WorkloadPlan

ALONE = Wave("before", ())
FILL = Wave("setup", (), cache="Fill")


class ServerLost(Exception):
    """The server no longer answers a request that it used to."""


@dataclass(frozen=True)
class Reproduction:
    slot: int
    reference: Output
    output: Output
    check: CheckResult


class CandidateTester:
    def __init__(self, driver: Driver, workload: WorkloadPlan, original: Candidate, known: dict[str, Output]) -> None:
        """`known` holds the block's references, which spare a wide wave as many lone requests."""
        self.waves = 0
        self._driver = driver
        self._workload = workload
        self._canary = original.slots[0].with_output_of(1)
        self._references = {slot: known[slot.request.key] for slot in original.slots if slot.request.key in known}
        self._steady: dict[Slot, bool] = {}

    def forget_references(self) -> None:
        self._references.clear()
        self._steady.clear()

    async def attempt(self, candidate: Candidate) -> Reproduction | None:
        """A candidate with a failed request has not shown the fault that is being shrunk."""
        compared = {at: slot for at, slot in enumerate(candidate.slots) if slot.has_reference}
        for slot in compared.values():
            if slot not in self._references:
                if not (alone := await self._send(ALONE, [slot])):
                    return None
                self._references[slot] = alone[0]
        for slot in candidate.fills:
            if not await self._send(FILL, [slot]):
                return None
        wave = candidate.template
        if not (outputs := await self._send(wave, candidate.slots)):
            return None
        for at, slot in compared.items():
            result = self._check(slot, outputs[at], wave)
            if result.differing and (candidate.reason is Reason.NOT_REPEATABLE or await self._is_steady(slot, wave)):
                return Reproduction(at, self._references[slot], outputs[at], result)
        return None

    async def scored(self, slot: Slot) -> list[Output]:
        """The slot alone with log-probs, which give the margin. Empty if the server refuses them."""
        return await self._send(ALONE, [slot], replace(self._workload, compare=(*self._workload.compare, "logprobs")))

    async def _is_steady(self, slot: Slot, wave: Wave) -> bool:
        """The batch or the cache cannot be blamed for a request that also differs alone."""
        if slot not in self._steady:
            again = await self._send(replace(wave, cache="Isolated"), [slot])
            self._steady[slot] = bool(again) and not self._check(slot, again[0], wave).differing
        return self._steady[slot]

    def _check(self, slot: Slot, output: Output, wave: Wave) -> CheckResult:
        reference, compare = self._references[slot], self._workload.compare
        return compare_outputs(reference, output, compare, streamed=wave.streamed, timed=wave.as_timed)

    async def _send(self, template: Wave, slots: Sequence[Slot], workload: WorkloadPlan | None = None) -> list[Output]:
        """Empty if a request failed."""
        outputs = await self._exchange(template, slots, workload or self._workload)
        if not any(output.error for output in outputs):
            return outputs
        if error := (await self._exchange(ALONE, [self._canary], self._workload))[0].error:
            raise ServerLost(error)
        return []

    async def _exchange(self, template: Wave, slots: Sequence[Slot], workload: WorkloadPlan) -> list[Output]:
        # Slots that began with one key may have been cut to different lengths.
        keyed = {f"{slot.request.key}#{at}": slot for at, slot in enumerate(slots)}
        requests = tuple(
            replace(slot.request, key=key, release_at=slot.request.release_at if at else None)
            for at, (key, slot) in enumerate(keyed.items())
        )
        payloads = {key: slot.payload for key, slot in keyed.items() if slot.payload}
        self.waves += 1
        return (await self._driver.send(workload, replace(template, requests=requests), None, payloads)).outputs
