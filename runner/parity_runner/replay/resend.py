"""Starts each arm in turn, takes references, and sends its failing waves."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from parity_runner.analysis.checker import Checker
from parity_runner.analysis.compare import compare_outputs
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import listed
from parity_runner.client.sockets import allow_sockets
from parity_runner.formats.records import WaveRecord
from parity_runner.local.environment import local_redactor
from parity_runner.measure.shrink.history import LeadUp
from parity_runner.model.output import REFUSALS, Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Grader
from parity_runner.replay.failing import FailingWave
from parity_runner.replay.recorded import RecordedFailures
from parity_runner.replay.rounding import TryRescorer
from parity_runner.replay.server import Address, ReplayServer, ServerDied, started
from parity_runner.replay.tries import CACHE_HIT, WaveTries

_TO_REACH_THE_LOAD = 10
_CRASH_DELAY_SECONDS = 0.1


@dataclass
class Resender:
    recorded: RecordedFailures
    address: Address | None
    times: int
    say: Callable[[str], None]

    async def run(self) -> tuple[list[WaveTries], str | None]:
        """Gives every wave's score, and the reason for an early end."""
        recorded = self.recorded
        findings = recorded.summary.findings
        by_arm = [
            [
                WaveTries(each, {f.reason for f in findings if f.arm == arm})
                for each in recorded.failing
                if each.arm == arm
            ]
            for arm in recorded.spec.arm_names
        ]
        all_tries = [tries for own in by_arm for tries in own]
        try:
            allow_sockets(max([recorded.plan.width, *(each.wave.width for each in recorded.failing)]))
            other_sides = await self._other_sides(all_tries)
            for own in filter(None, by_arm):
                await self._replay_arm(own, other_sides)
        except CouldNotRun as error:
            return all_tries, str(error)
        return all_tries, None

    def _start(self, arm: str) -> AbstractAsyncContextManager[ReplayServer]:
        spec, address = self.recorded.spec, self.address
        url = address.url if address else spec.server_for(arm).url
        self.say(f"{arm}: connecting to {url}" if url else f"{arm}: starting the server")
        if address:
            return started(self.recorded, arm, address, Redactor([address.key or ""]))
        return started(self.recorded, arm, None, local_redactor(spec, os.environ, [arm]))

    async def _other_sides(self, all_tries: list[WaveTries]) -> dict[tuple[str, str], Output]:
        """For differences between blocks, by the earlier side's arm and the request."""
        between = [tries for tries in all_tries if tries.failing.against]
        for tries in between:
            side = tries.failing.against
            tries.against = f"the recorded output of {side}" if self.address else f"a separate start of {side}"
        if self.address:
            return self.recorded.other_sides([tries.failing for tries in between])
        found: dict[tuple[str, str], Output] = {}
        for arm in self.recorded.spec.arm_names:
            if wanted := [tries.failing for tries in between if tries.failing.against == arm]:
                async with self._start(arm) as server:
                    for own in _by_workload(wanted):
                        evidence, _ = await self._prepare(server, arm, own, {each.number for each in own})
                        found.update(((arm, request), output) for request, output in evidence.references.items())
        return found

    async def _replay_arm(self, all_tries: list[WaveTries], other_sides: dict[tuple[str, str], Output]) -> None:
        arm = all_tries[0].failing.arm
        # A server that dies is started again, and needs new references.
        while pending := [tries for tries in all_tries if self._is_due(tries, all_tries)]:
            async with self._start(arm) as server:
                survived = await self._replay_in(server, arm, pending, other_sides)
            if not survived and (self.address or self.recorded.spec.server_for(arm).url):
                raise CouldNotRun("the server died, and one at a URL cannot be started again from here")

    def _is_due(self, tries: WaveTries, all_tries: list[WaveTries]) -> bool:
        """A rare failure gets more tries, until a wave has failed again for the same reason."""
        if tries.count < self.times:
            return True
        again = {reason for each in all_tries if each.reproduced for reason in each.failing.reasons}
        is_light = tries.failing.workload.compares_whole_replies and tries.fell_short
        needed = max(tries.failing.tries_needed, _TO_REACH_THE_LOAD * is_light)
        return tries.count < needed and not again >= tries.failing.reasons.keys()

    async def _replay_in(
        self, server: ReplayServer, arm: str, all_tries: list[WaveTries], other_sides: dict[tuple[str, str], Output]
    ) -> bool:
        for own in _by_workload([tries.failing for tries in all_tries]):
            lone, records = await self._prepare(server, arm, own, {at for each in own for at in _references_of(each)})
            rescorer = TryRescorer(server.endpoint, server.driver, records)
            for tries in (each for each in all_tries if each.failing.workload is lone.plan):
                failing = tries.failing
                references = lone.references | _spoiled_references(failing, lone.references)
                if failing.against:
                    references = {key: output for (side, key), output in other_sides.items() if side == failing.against}
                try:
                    await self._replay_wave(server, tries, all_tries, lone, references, rescorer)
                except ServerDied as death:
                    tries.add_death(death)
                    return False
        return True

    async def _prepare(
        self, server: ReplayServer, arm: str, own: list[FailingWave], lone: set[int]
    ) -> tuple[WorkloadEvidence, list[WaveRecord]]:
        """Warm-ups and references come before any load, as they do in a block."""
        workload = own[0].workload
        broken = {each.number for each in own if each.errors or Reason.SERVER_CRASHED in each.reasons}
        warm_ups = {number for number, wave in enumerate(workload.waves) if wave.role == "warmup"}
        evidence = WorkloadEvidence(workload, self.recorded.claim(arm), is_salted=server.driver.cache_mode == "Salt")
        records = []
        # What the block never got to may fail for the same cause as the wave that is to be replayed.
        last = max(each.number for each in own)
        for number in sorted(at for at in (warm_ups | lone) - broken if at <= last):
            try:
                record = await server.send(workload, number)
            except ServerDied as death:
                raise CouldNotRun(f"{arm}: {death} while references were taken; run the experiment again") from None
            # An optional request may have been refused in the bundle too. If not, its lack is noted later.
            if not record.requests[0].optional and record.outputs and (output := record.outputs[0]).status in REFUSALS:
                raise CouldNotRun(
                    f"{arm}: the server refused the lone request {output.request}: {output.error}; "
                    "check that it has the bundle's engine and model"
                )
            evidence.add(record, server.cache_is_off)
            records.append(record)
        return evidence, records

    async def _replay_wave(
        self,
        server: ReplayServer,
        tries: WaveTries,
        all_tries: list[WaveTries],
        lone: WorkloadEvidence,
        references: dict[str, Output],
        rescorer: TryRescorer,
    ) -> None:
        failing = tries.failing
        if unlisted := failing.adapters - set(server.driver.models):
            tries.doubts[f"the server does not list {listed(sorted(unlisted))}"] = None
        if failing.allows_rounding and (twin := _unstreamed_twin(failing)) is not None:
            rescorer.add_noise(await server.send(failing.workload, twin))
        evidence, lead_up = None, _lead_up(failing, tries_left=1)
        while self._is_due(tries, all_tries):
            if not tries.reproduced:
                lead_up = _lead_up(failing, tries_left=self.times - tries.count)
            evidence = _evidence_for_a_try(failing, lone, references)
            records = await _send_try(server, failing, lead_up, evidence)
            if failing.allows_rounding:
                await rescorer.judge(evidence, records)
            tries.add(evidence, records[-1], server.config)
        if evidence:
            await _look_for_missing_conditions(server, tries, evidence)


def _lead_up(failing: FailingWave, *, tries_left: int) -> LeadUp:
    """The last try has all that may be needed, and the earlier ones save time if less will do."""
    from_the_end = max(1, min(tries_left, len(failing.lead_ups)))
    prerequisites = failing.workload.prerequisites(failing.number)
    return tuple((at, times) for at, times in failing.lead_ups[-from_the_end] if at not in prerequisites)


def _evidence_for_a_try(
    failing: FailingWave, lone: WorkloadEvidence, references: dict[str, Output]
) -> WorkloadEvidence:
    """It starts with copies of what the lone requests gave, so that no try changes the next."""
    retaken = _references_to_retake(failing)
    checker = Checker(
        references={key: output for key, output in references.items() if key not in retaken},
        marks_alone=dict(lone.checker.marks_alone),
        missing=lone.checker.missing.copy(),
        replies_alone=dict(lone.checker.replies_alone),
    )
    return WorkloadEvidence(
        failing.workload,
        lone.claim,
        checker,
        cached=lone.cached.copy(),
        was_rescored=failing.allows_rounding,
        is_salted=lone.is_salted,
    )


def _references_to_retake(failing: FailingWave) -> set[str]:
    # A follow-up must be compared with the very output that it was built from.
    follow_ups = (each.follow_up for each in failing.wave.requests)
    keys = {each.source for each in follow_ups if each and not each.takes_references}
    first = failing.wave.requests[0].key
    if not failing.against and failing.workload.reference_waves.get(first) == failing.number:
        # Rules and relations are checked on a reference as it is taken.
        keys.add(first)
    return keys


async def _send_try(
    server: ReplayServer, failing: FailingWave, lead_up: LeadUp, evidence: WorkloadEvidence
) -> list[WaveRecord]:
    """Gives the records of the wave's prerequisites and then its own, and adds them to `evidence`."""
    workload = failing.workload
    if failing.wave.cache == "Kept" or any(workload.waves[at].cache == "Kept" for at, _ in lead_up):
        await server.empty_kept_cache()
    await server.lead_up(workload, lead_up or tuple((at, 1) for at in _preceding_load(failing)))
    records = []
    for number in (*workload.prerequisites(failing.number), failing.number):
        records.append(record := await server.send(workload, number))
        earlier_references = dict(evidence.references)
        evidence.add(record, server.cache_is_off)
    # A wave without a reference must not become its own.
    evidence.checker.references = earlier_references
    if Reason.SERVER_CRASHED in failing.reasons:
        await asyncio.sleep(_CRASH_DELAY_SECONDS)
        await server.require_alive(failing.number)
    return records


async def _look_for_missing_conditions(server: ReplayServer, tries: WaveTries, evidence: WorkloadEvidence) -> None:
    """Where no try showed the bundle's cache hit or concurrency, one more wave may."""
    failing, workload = tries.failing, tries.failing.workload
    if CACHE_HIT in tries.lacks:
        # The hit itself may have been the fault. A second sending shows whether the cache is on.
        tries.note_conditions(await server.send(workload, failing.number))
    if tries.fell_short and (twin := _timed_twin(failing)) is not None:
        # A gauge can be absent or too slow, and then only streams show the overlap.
        evidence.add(await server.driver.send(workload, workload.waves[twin], twin), server.cache_is_off)
        tries.note_concurrency(evidence)


def _by_workload(failing: list[FailingWave]) -> list[list[FailingWave]]:
    groups: dict[int, list[FailingWave]] = {}
    for each in failing:
        groups.setdefault(id(each.workload), []).append(each)
    return [*groups.values()]


def _references_of(failing: FailingWave) -> Iterator[int]:
    """The lone waves that its outputs are compared with."""
    if failing.against:
        return
    wanted = {each.key for each in failing.sent if each.check == "reference" or isinstance(each.check, Grader)}
    if failing.workload.compares_whole_replies:
        wanted |= _needed_too(failing)
    for number, wave in enumerate(failing.workload.waves[: failing.number]):
        if len(wave.requests) == 1 and wave.role in ("before", "checked") and wave.requests[0].key in wanted:
            wanted.remove(wave.requests[0].key)
            yield number


def _needed_too(failing: FailingWave) -> set[str]:
    """What its requests are built from or related to, and the lone ones before it, whose references filled caches."""
    earlier = [failing.workload.waves[at] for at, _ in failing.lead_ups[-1]]
    known = {each.key: each for each in failing.workload.references}
    found = {wave.requests[0].key for wave in earlier if wave.is_lone and wave.cache == "Kept"}
    requests = [*failing.sent, *(each for wave in earlier for each in wave.requests if each.follow_up)]
    while sources := {key for each in requests for key in each.sources} - found:
        found |= sources
        requests = [known[key] for key in sources if key in known]
    return found


def _spoiled_references(failing: FailingWave, fresh: dict[str, Output]) -> dict[str, Output]:
    """The recorded ones, where a server that stays damaged now gives alone the very output that was wrong."""
    slots = (each.slot for each in failing.mismatches if each.slot is not None and each.wave == failing.number)
    outputs = failing.record.outputs if failing.record else []
    wrong = [outputs[slot] for slot in slots if slot < len(outputs) and Reason.STREAM_DIFFERS not in failing.reasons]

    def differ(one: Output, other: Output) -> bool:
        return bool(compare_outputs(one, other, failing.workload.compare).differing)

    return {
        key: failing.references[key]
        for each in wrong
        if (key := each.request) in fresh and key in failing.references
        if differ(failing.references[key], fresh[key]) and not differ(each, fresh[key])
    }


def _preceding_load(failing: FailingWave) -> list[int]:
    """A lone request that differed after the load may have done so for what the load left behind."""
    workload = failing.workload
    if failing.wave.role != "after":
        return []
    key = failing.wave.requests[0].key
    loads = [at for at, wave in enumerate(workload.waves) if wave.cell and key in (r.key for r in wave.requests)]
    return [number for at in loads[-1:] for number in (*workload.prerequisites(at), at)]


def _unstreamed_twin(failing: FailingWave) -> int | None:
    """A timed stream has no log-probs, so the same requests must show the noise under that load."""
    wave = failing.wave
    for number in range(failing.number) if wave.streamed and wave.cell else ():
        other = failing.workload.waves[number]
        if not other.streamed and (other.cell, other.requests) == (wave.cell, wave.requests):
            return number
    return None


def _timed_twin(failing: FailingWave) -> int | None:
    wave, number = failing.wave, failing.number + 1
    following = failing.workload.waves[number : number + 1]
    is_twin = any((each.role, each.cell, each.repeat) == ("timed", wave.cell, wave.repeat) for each in following)
    return number if is_twin else None
