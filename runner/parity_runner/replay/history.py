"""For real and generated traffic: which of the failing waves are sent, what goes before each, and how often."""

from collections import Counter
from collections.abc import Sequence
from math import ceil

from parity_runner.analysis.evidence.cell import CellEvidence
from parity_runner.bundle.reader import Attempt
from parity_runner.formats.records import WaveRecord
from parity_runner.formats.shrink import ShrinkResult
from parity_runner.measure.shrink.history import ConfirmedReferences, History
from parity_runner.model.output import Output
from parity_runner.model.recurrence import tries_to_recur
from parity_runner.model.verdict import Reason
from parity_runner.replay.failing import FailingWave

_PER_REASON = 3
_AGINGS = 2
_FAILURES_TO_EXPECT = 3
_FOR_A_CRASH = 20
_FOR_A_FLAKY_ONE = 4
_SHARE_OF_THE_LOAD = 0.8
"""Requests of unlike lengths and times never overlap twice in just the same way."""


def chosen_from(every: Sequence[FailingWave]) -> list[FailingWave]:
    """One fault may fail thousands of such waves. The smallest of each reason are kept, from different cells first."""
    in_cell: Counter[object] = Counter()
    ranked = []
    for at, each in sorted(enumerate(every), key=lambda pair: len(pair[1].wave.requests)):
        cell = (each.arm, each.workload.name, each.wave.cell, *each.reasons)
        ranked.append((in_cell[cell], len(each.wave.requests), at))
        in_cell[cell] += 1
    counts: Counter[object] = Counter()
    kept = []
    for *_, at in sorted(ranked):
        kinds = [(every[at].arm, every[at].workload.name, reason) for reason in every[at].reasons]
        if not every[at].workload.compares_whole_replies or any(counts[kind] < _PER_REASON for kind in kinds):
            counts.update(kinds)
            kept.append(at)
    return [every[at] for at in sorted(kept)]


def add_history(
    chosen: Sequence[FailingWave], every: Sequence[FailingWave], attempt: Attempt, shrunk: ShrinkResult | None
) -> None:
    """`chosen` failed in that attempt, and `every` in any of its arm."""
    wanted = {(each.workload.name, each.number): each for each in chosen}
    differed = {found.request for each in chosen for found in each.mismatches}
    references: dict[str, Output] = {}
    loaded: Counter[str] = Counter()
    confirmed = ConfirmedReferences()
    for record in attempt.waves():
        confirmed.add(record)
        if len(record.outputs) > 1:
            loaded[record.workload] += len(record.outputs)
        for output in record.outputs if record.wave.gives_references else ():
            if output.request in differed and not output.error:
                references.setdefault(output.request, output)
        if record.number is not None and (failing := wanted.get((record.workload, record.number))):
            _add_record(failing, record)
    aged: set[str] = set()
    for each in chosen:
        history, reason = History(each.workload), _main_reason(each)
        each.references = {key: output for key, output in references.items() if key in confirmed.keys}
        lead_up = history.likely(each.number, reason)
        each.lead_ups = [lead_up]
        if reason is Reason.NOT_REPEATABLE:
            # The server stays as old as the first of these has made it.
            agings = [] if each.workload.name in aged else [lead_up] * _AGINGS
            aged.add(each.workload.name)
            lead_up = history.needed(each.number)
            each.lead_ups = [lead_up, *agings]
        elif each.wave.cache == "Kept" and reason is not Reason.SERVER_CRASHED:
            each.lead_ups = history.growing(each.number)
        one_try = (*lead_up, (each.number, 1))
        if server := attempt.provenance:
            named = {request.model for at, _ in one_try for request in each.workload.waves[at].requests}
            each.adapters = {name for name in server.models if name in named and name != server.model}
        if known := _tries_known_to_do(each, reason, shrunk):
            each.tries_needed, each.is_too_rare = known, False
            continue
        failures = sum(len(one.mismatches) + len(one.errors) for one in every if reason in one.reasons)
        one_in = loaded[each.workload.name] // max(1, failures)
        by_rate = tries_to_recur(one_in, len(each.sent), history.tokens(one_try))
        each.tries_needed = ceil(by_rate / sum(reason in one.reasons for one in chosen))
        each.is_too_rare = by_rate * len(each.sent) < _FAILURES_TO_EXPECT * one_in


def _add_record(failing: FailingWave, record: WaveRecord) -> None:
    """A try has to reach most of the load that this very wave had."""
    failing.record = record
    tally = CellEvidence()
    tally.add_wave(record)
    failing.concurrency = min(failing.concurrency, max(2, int(_SHARE_OF_THE_LOAD * (tally.concurrency or 0))))


def _main_reason(failing: FailingWave) -> Reason:
    return Reason.SERVER_CRASHED if Reason.SERVER_CRASHED in failing.reasons else next(iter(failing.reasons))


def _tries_known_to_do(failing: FailingWave, reason: Reason, shrunk: ShrinkResult | None) -> int | None:
    """Shrinking may have shown how readily the fault recurs. None for a wave under load that may fail by chance."""
    found = (each for each in (shrunk.reduction, *shrunk.others) if each) if shrunk else ()
    if confirmed := next((each for each in found if each.reason == reason and each.reproduced), None):
        if confirmed.reproduced < confirmed.tries:
            return ceil(_FOR_A_FLAKY_ONE * confirmed.tries / confirmed.reproduced)
        # It may depend on when requests arrive, and shrinking kept only what fails readily.
        return 2 * _FOR_A_FLAKY_ONE if any(each.timing.hangs_up for each in failing.sent) else 1
    if reason is Reason.SERVER_CRASHED:
        return _FOR_A_CRASH
    return None if len(failing.sent) > 1 else 1
