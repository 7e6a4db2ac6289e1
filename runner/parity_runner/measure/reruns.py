"""Sends what mismatched again, with log-probs, so that analysis can say how close each choice was.

Asking for log-probs in the measured waves would change the load, and some servers refuse them. So this comes
after the attempt has ended, and nothing that happens here is a finding.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace

from parity_runner.analysis.compare import fingerprint
from parity_runner.bundle.reader import read
from parity_runner.bundle.store import Store
from parity_runner.client.driver import Driver
from parity_runner.evidence_kinds import kinds_in
from parity_runner.formats import layout
from parity_runner.formats.records import Fingerprints, WaveRecord
from parity_runner.measure.workload_run import WorkloadRun
from parity_runner.plan import WorkloadPlan


def fingerprints_of(runs: Sequence[WorkloadRun]) -> Fingerprints:
    return Fingerprints(
        references={key: fingerprint(each, run.planned.compare) for run in runs for key, each in run.references.items()}
    )


def changed_references(store: Store, own: Fingerprints) -> set[str]:
    """The requests whose reference is another in some earlier block, of any arm."""
    paths = (path for path in store.paths() if path.endswith(f"/{layout.FINGERPRINTS}"))
    earlier = (each.references for path in paths if (each := read(store, path, Fingerprints)))
    return {key for other in earlier for key, value in own.references.items() if other.get(key, value) != value}


async def rerun(driver: Driver, runs: Sequence[WorkloadRun], changed: set[str]) -> AsyncIterator[WaveRecord]:
    for workload, number in _wanted([run for run in runs if not _had_logprobs(run.planned)], changed):
        scored = replace(workload, compare=(*workload.compare, "logprobs"))
        for at in (*workload.prerequisites(number), number):
            wave = workload.waves[at]
            sent = replace(wave, role="checked", streamed=False, stands_for=None) if wave.as_timed else wave
            yield (record := await driver.send(scored, sent, at))
        if not any(output.logprobs and not output.error for output in record.outputs):
            break


def _had_logprobs(workload: WorkloadPlan) -> bool:
    compared = any(kind.is_bitwise for kind in kinds_in(workload.compare))
    return (
        compared
        or workload.compares_whole_replies
        or any(each.candidates or each.judged for each in workload.references)
    )


def _wanted(runs: Sequence[WorkloadRun], changed: set[str]) -> Iterator[tuple[WorkloadPlan, int]]:
    """Lone requests come first: they give the margins, which say most if the time runs out."""
    failing = [each for run in runs for each in run.mismatched]
    differing = changed.union(*(each.requests for each in failing))
    for workload in (run.as_run for run in runs):
        for number, wave in enumerate(workload.waves):
            if wave.role == "before" and wave.requests[0].key in differing:
                yield workload, number
    distinct: dict[object, tuple[WorkloadPlan, int]] = {}
    for each in failing:
        if (wave := each.wave).cell:
            distinct.setdefault((wave.cell, *(request.key for request in wave.requests)), (each.workload, each.number))
    yield from distinct.values()
