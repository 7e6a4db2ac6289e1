"""A search's result: its conclusion, and a row for each candidate."""

import math
from collections.abc import Iterator

from parity_runner.base.wording import listed, shortened
from parity_runner.formats import layout
from parity_runner.formats.search import CandidateRow, SearchResult, StepRow
from parity_runner.search.statements import passing
from parity_runner.search.trials import Conclusion, Trials
from parity_runner.spec.search import Candidate, label

_MAX_MESSAGE_LENGTH = 400


def result_of(name: str, trials: Trials, conclusion: Conclusion) -> SearchResult:
    first = next((each for each in trials.steps if each.devices), None)
    rows = _rows(trials, conclusion.answer)
    return SearchResult(
        name=name,
        mode=trials.spec.mode,
        answer=conclusion.answer or (),
        proven=conclusion.answer is not None,
        statement=conclusion.statement,
        error=conclusion.error,
        starts=trials.starts,
        seconds=trials.seconds,
        node=first.node if first else None,
        devices=first.devices if first else (),
        caveats=[
            *_caveats(trials),
            *(_of_the_winner(trials, rows) if trials.spec.fastest and conclusion.answer is not None else ()),
        ],
        candidates=rows,
        steps=[
            StepRow(
                number=number,
                path=layout.step(number),
                purpose=each.step.purpose,
                arms=each.step.arms,
                starts=sum(arm.starts for arm in each.arms),
                manifest_sha256=each.manifest_sha256,
            )
            for number, each in enumerate(trials.steps, 1)
        ],
    )


def _rows(trials: Trials, answer: Candidate | None) -> list[CandidateRow]:
    spec = trials.spec
    rows = [_row(trials, each) for each in ([(name,) for name in spec.names] if spec.bisect else trials.seen)]
    if spec.fastest:
        return sorted(rows, key=lambda row: (row.names != answer, row.state != "Good", row.latency_ratio or 1))
    return sorted(rows, key=lambda row: (len(row.names), [*map(spec.names.index, row.names)])) if spec.culprit else rows


def _row(trials: Trials, candidate: Candidate) -> CandidateRow:
    found, own = trials.assessment(candidate), trials.seen.get(candidate, [])
    tallies = [tally for each in own for tally in each.arm.cells.values()]
    paired = next((each.arm for each in reversed(own) if each.is_beside_the_baseline and each.arm.latency), None)
    latency = paired.latency if paired else None
    ratio = latency.estimate if latency else trials.latency_ratio(candidate, trials.spec.baseline)
    low, high = (paired and paired.shown_latency_bounds) or (None, None)
    return CandidateRow(
        names=candidate,
        state="Untested" if found.state == "Unclear" else found.state,
        reasons=found.reasons,
        starts=sum(each.arm.starts for each in own),
        failed_starts=sum(each.arm.failed for each in own if each.arm.reasons),
        waves=sum(each.waves for each in tallies),
        failed_waves=sum(each.failed for each in tallies),
        latency_ratio=ratio and round(ratio, 4),
        latency_low=low,
        latency_high=high,
        steps=tuple(each.number for each in own),
        message=shortened(found.message, _MAX_MESSAGE_LENGTH) if found.message else None,
    )


def _of_the_winner(trials: Trials, rows: list[CandidateRow]) -> Iterator[str]:
    winner, *others = rows
    yield passing(trials, winner.names)
    good = (each for each in others if each.state == "Good" and each.names and each.latency_ratio)
    reach = winner.latency_high or (math.inf if winner.names else 0)
    if close := [e.names for e in good if (e.latency_low or e.latency_ratio or 0) <= reach]:
        yield f"{listed(map(label, close), limit=3)} passed too, and the timing cannot tell that the answer is faster"


def _caveats(trials: Trials) -> Iterator[str]:
    spec = trials.spec
    once = [c for c in trials.cleared if trials.state(c) != "Bad" and any(each.arm.reasons for each in trials.seen[c])]
    if once:
        yield f"{listed(map(label, once))} failed in one step, and not when that was to be confirmed"
    if trials.has_moved:
        yield "the steps ran on different cards, so the card may be the cause of what differed between steps"
    if spec.fastest and len(trials.seen) < 2 ** len(spec.names):
        yield f"{len(trials.seen):,} of {2 ** len(spec.names):,} sets were tried; a larger budget.starts tries more"
    if allowed := [
        name for name in ("noWorse", "maxDistance", "allowRounding") if spec.template.spec.gates.plain()[name]
    ]:
        yield f"Good is not parity here, since the gates have {listed(allowed)}"
