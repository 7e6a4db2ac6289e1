"""Sends what mismatched again, with log-probs, so that analysis can say how close each choice was.

Asking for log-probs in the measured waves would change the load, and some servers refuse them. So this comes
after the attempt has ended, and nothing that happens here is a finding.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from parity_runner.analysis.compare import compare_outputs, fingerprint
from parity_runner.bundle.reader import read
from parity_runner.bundle.store import Store
from parity_runner.client.driver import Driver
from parity_runner.evidence_kinds import kinds_in
from parity_runner.formats import layout
from parity_runner.formats.records import Fingerprints, WaveRecord
from parity_runner.model.output import CheckResult, Output
from parity_runner.plan import WorkloadPlan


@dataclass(frozen=True)
class Failing:
    workload: WorkloadPlan
    number: int
    """The wave's place in `workload.waves`."""
    differing: list[tuple[str, CheckResult]]
    """Each request that differed, and how."""


@dataclass
class Suspects:
    references: dict[str, Output] = field(default_factory=dict)
    failing: list[Failing] = field(default_factory=list)

    def note(self, workload: WorkloadPlan, number: int, record: WaveRecord) -> None:
        wave = workload.waves[number]
        held = {request.key for request in wave.requests if request.check == "reference"}
        differing = []
        for output in record.outputs:
            if output.error or output.request not in held or wave.role in ("warmup", "setup"):
                continue
            if reference := self.references.get(output.request):
                result = compare_outputs(
                    reference, output, workload.compare, streamed=wave.streamed, timed=wave.as_timed
                )
                differing += [(output.request, result)] if result.differing else []
            elif wave.role in ("before", "after") and not wave.streamed:
                self.references[output.request] = output
        if differing:
            self.failing.append(Failing(workload, number, differing))


def fingerprints_of(workloads: Sequence[WorkloadPlan], suspects: Suspects) -> Fingerprints:
    return Fingerprints(
        references={
            request.key: fingerprint(suspects.references[request.key], workload.compare)
            for workload in workloads
            for request in workload.requests
            if request.key in suspects.references
        }
    )


def changed_references(store: Store, own: Fingerprints) -> set[str]:
    """The requests whose reference is another in some earlier block, of any arm."""
    paths = (path for path in store.paths() if path.endswith(f"/{layout.FINGERPRINTS}"))
    earlier = (each.references for path in paths if (each := read(store, path, Fingerprints)))
    return {key for other in earlier for key, value in own.references.items() if other.get(key, value) != value}


async def rerun(
    driver: Driver, workloads: Sequence[WorkloadPlan], suspects: Suspects, changed: set[str], budget: float
) -> list[WaveRecord]:
    lacking = {each.name: each for each in workloads if not any(kind.is_bitwise for kind in kinds_in(each.compare))}
    records: list[WaveRecord] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(budget):
            for workload, number in _wanted(lacking, suspects, changed):
                scored = replace(workload, compare=(*workload.compare, "logprobs"))
                for at in (*workload.lead_up(number), number):
                    wave = workload.waves[at]
                    sent = replace(wave, role="checked", streamed=False, stands_for=None) if wave.as_timed else wave
                    records.append(await driver.send(scored, sent, at))
                if not any(output.logprobs and not output.error for output in records[-1].outputs):
                    break
    return records


def _wanted(
    workloads: Mapping[str, WorkloadPlan], suspects: Suspects, changed: set[str]
) -> Iterator[tuple[WorkloadPlan, int]]:
    """Lone requests come first: they give the margins, which say most if the time runs out."""
    failing = [each for each in suspects.failing if each.workload.name in workloads]
    differing = changed | {request for each in failing for request, _ in each.differing}
    for workload in workloads.values():
        for number, wave in enumerate(workload.waves):
            if wave.role == "before" and wave.requests[0].key in differing:
                yield workload, number
    distinct: dict[object, tuple[WorkloadPlan, int]] = {}
    for each in failing:
        if (wave := each.workload.waves[each.number]).cell:
            distinct.setdefault((wave.cell, *(request.key for request in wave.requests)), (each.workload, each.number))
    yield from distinct.values()
