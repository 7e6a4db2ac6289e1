"""Decides whether equal outputs are evidence enough. Every route to a Pass comes through here.

A run and `parity check` gate on `findings_of_weak_evidence`, and a fleet on its runs' verdicts. A replay asks
`shortfalls` before it says "not reproduced". A comparison of bundles, which is about their references alone, takes
over its findings of degenerate ones.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.attempt import AttemptEvidence
from parity_runner.analysis.evidence.degeneracy import why_degenerate
from parity_runner.analysis.evidence.exercise import why_impossible
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.analysis.findings.scores import significance
from parity_runner.analysis.stats import mcnemar
from parity_runner.base.wording import counted, listed
from parity_runner.engines.config import EngineConfig
from parity_runner.evidence_kinds import kinds_in
from parity_runner.formats.summary import CellResult, Finding
from parity_runner.model.capabilities import Feature
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason
from parity_runner.plan import GREEDY, WorkloadPlan

_MAX_REFUSED_SHARE = 0.25
_REMEDIES: dict[Feature, str] = {
    "shared steps": "switch mixed steps on, as with SGLang's --enable-mixed-chunk",
    "cache hits": "switch its prefix cache on and make it report hits, or take sharePrefixes out",
    "split prefill": "raise inputTokens, or lower the engine's prefill chunk",
}


def findings_of_weak_evidence(series: Series, cells: Sequence[CellResult]) -> Iterator[Finding]:
    for arm in series.spec.arm_names:
        attempts = series.of(arm)
        for workload in series.plan.workloads:
            every = [attempt.workloads[workload.name] for attempt in attempts]
            # An arm that never got through a block is Incomplete or crashed, and that says enough.
            ran = any(attempt.complete and attempt.workloads[workload.name].numbers for attempt in attempts)
            found = [*shortfalls(workload, every, series.config_of(arm), ran=ran)]
            own = [cell for cell in cells if (cell.arm, cell.workload) == (arm, workload.name)]
            if ran and workload.is_generated:
                found += _of_generated(workload, own, every)
            elif ran:
                found += _of_the_load(workload, own, attempts, every)
                if not _explains_unchecked_cells(found, every):
                    found += _finding(Reason.MISSING_EVIDENCE, _unchecked(own, several_arms=len(series.spec.arms) > 1))
            yield from (each.model_copy(update={"arm": arm, "workload": workload.name}) for each in found)
        if never_speculated(series, arm):
            yield Finding(
                reason=Reason.NOT_EXERCISED,
                arm=arm,
                # Nobody asked for the settings of a server that was running already.
                gating=series.spec.url_of(arm) is None,
                message="speculative decoding is on and never ran: the server reported no draft; use prompts and "
                "lengths that its drafter can serve, or tolerate NotExercised",
            )


def _of_the_load(
    workload: WorkloadPlan,
    cells: Sequence[CellResult],
    attempts: Sequence[AttemptEvidence],
    every: Sequence[WorkloadEvidence],
) -> Iterator[Finding]:
    """Where the server did not take the load that was planned."""
    if not all(cell.params.get("tried") for cell in cells):
        # A load that was merely tried by default needs only to have formed a batch.
        is_enough = all(cell.params.get("optional") and (cell.achieved_concurrency or 0) > 1 for cell in cells)
        yield from _finding(Reason.CONCURRENCY_NOT_REACHED, _concurrency(cells, every), gating=not is_enough)
    yield from _finding(Reason.NOT_EXERCISED, _refusals(workload, every))
    yield from _unlisted_models(workload, attempts)


def _explains_unchecked_cells(found: Sequence[Finding], every: Sequence[WorkloadEvidence]) -> bool:
    lacks_evidence = any(each.gating and each.reason is Reason.MISSING_EVIDENCE for each in found)
    return lacks_evidence or any(evidence.failures for evidence in every)


def shortfalls(
    workload: WorkloadPlan, every: Sequence[WorkloadEvidence], config: EngineConfig, *, ran: bool = True
) -> Iterator[Finding]:
    """What one server's replies in one workload leave unproven, whatever concurrency they reached."""
    yield from _finding(Reason.MISSING_EVIDENCE, _missing(workload, every))
    yield from _missed_hits(workload, every, config)
    # A generated workload takes a server as it finds it, and its new prompts are in no cache when they first come.
    yield from _finding(Reason.CACHE_NOT_ISOLATED, _unwanted_hits(workload, every), gating=not workload.is_generated)
    if not ran:
        return
    references = {request: output for evidence in every for request, output in evidence.references.items()}
    unsampled = _never_sampled(workload, every)
    if workload.compares_whole_replies:
        # A few short answers to real requests may rightly be the greedy ones.
        yield from _finding(Reason.NOT_EXERCISED, unsampled, gating=False)
        unsampled = None
    if cause := why_degenerate(workload, references) or unsampled or _cannot_fall(every):
        yield Finding(reason=Reason.DEGENERATE_OUTPUT, message=cause)
    else:
        # The other kinds of evidence still stand.
        for kind in kinds_in(workload.compare):
            yield from _finding(Reason.DEGENERATE_OUTPUT, kind.why_degenerate([*references.values()]), gating=False)
    for feature in dict.fromkeys(feature for cell in workload.cells for feature in cell.exercises):
        if cause := why_impossible(feature, every, config):
            yield Finding(
                reason=Reason.NOT_EXERCISED, message=f"{cause}; {_REMEDIES[feature]}, or tolerate NotExercised"
            )


def never_speculated(series: Series, arm: str) -> bool:
    attempts = series.of(arm)
    drafted = any(each.features["speculation"] for attempt in attempts for each in attempt.workloads.values())
    return bool(series.config_of(arm).speculates) and any(attempt.complete for attempt in attempts) and not drafted


def _finding(reason: Reason, message: str | None, *, gating: bool = True) -> list[Finding]:
    return [Finding(reason=reason, message=message, gating=gating)] if message else []


def _missing(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    if missing := sum((evidence.checker.missing for evidence in every), Counter[str]()):
        gaps = "; ".join(f"no {kind} in {counted(count, 'output')}" for kind, count in missing.items())
        return f"the server returned {gaps}; make it return them, or take them out of compare"
    references = _references(every)
    return next(filter(None, (kind.why_empty(references) for kind in kinds_in(workload.compare))), None)


def _references(every: Sequence[WorkloadEvidence]) -> list[Output]:
    return [output for evidence in every for output in evidence.references.values()]


def _missed_hits(workload: WorkloadPlan, every: Sequence[WorkloadEvidence], config: EngineConfig) -> list[Finding]:
    """A prefix that the workload merely tries by default may be shorter than a block, as long as a longer one hits."""
    if not (misses := sum((evidence.cache_misses for evidence in every), Counter[str]())):
        return []
    block, cells = config.cache_block, [cell for cell in workload.cells if cell.id in misses]
    hit = all(evidence.cells.keys() - misses.keys() for evidence in every if +evidence.cache_misses)
    too_short = block is not None and all(cell.params.get("prefixTokens", block) < block for cell in cells)
    gating = not (hit and (too_short or not block) and all(cell.params.get("optional") for cell in cells))
    if too_short:
        fix = f"the cache's blocks hold {block} tokens, so set prefixTokens to at least that"
    elif hit:
        fix = "a prefix must fill one of the cache's blocks, so raise prefixTokens"
    else:
        fix = "switch the server's prefix cache on, make it report hits, and cache at least one of its blocks"
    message = f"the server showed no cache hit for {counted(misses.total(), 'request')}, in {listed(misses)}; {fix}"
    return _finding(Reason.MISSING_EVIDENCE if gating else Reason.NOT_EXERCISED, message, gating=gating)


def _of_generated(
    workload: WorkloadPlan, cells: Sequence[CellResult], every: Sequence[WorkloadEvidence]
) -> Iterator[Finding]:
    """What it merely tries does not gate, unless so little is left that a Pass would say nothing."""
    coverage = [evidence.coverage for evidence in every]
    if not (any(cell.outputs.checks for cell in cells) or any(evidence.failures for evidence in every)):
        refusals = (error for each in coverage for error in (*each.refused_trials.values(), *each.refused.values()))
        message = f"the server accepted no request ({next(refusals, 'no reply')}); check server.model and server.engine"
        yield Finding(reason=Reason.MISSING_EVIDENCE, message=message)
        return
    refused = {request for each in coverage for request in each.refused}
    has_batch = any((cell.achieved_concurrency or 0) > 1 for cell in cells)
    is_much = len(refused) > _MAX_REFUSED_SHARE * len(workload.references) or (
        not has_batch and any(each.shed for each in coverage)
    )
    yield from _finding(Reason.NOT_EXERCISED, _refusals(workload, every, advise=is_much), gating=is_much)
    if lenient := sum(each.checked_by_rules for each in coverage):
        message = f"{counted(lenient, 'output')} could not have been scored, and had only the API's rules to meet"
        yield Finding(reason=Reason.NOT_EXERCISED, message=message, gating=False)


def _refusals(workload: WorkloadPlan, every: Sequence[WorkloadEvidence], *, advise: bool = True) -> str | None:
    clauses = []
    if refused := {request: error for evidence in every for request, error in evidence.coverage.refused.items()}:
        request, error = next(iter(refused.items()))
        clauses.append(
            f"the server refused {len(refused):,} of {counted(len(workload.references), 'request')} alone, so they and "
            f"any later turns were left out; for one ({request}), {error}"
        )
    if shed := sum(evidence.coverage.shed for evidence in every):
        clauses.append(f"the server turned {counted(shed, 'request')} away for want of room")
    return "; ".join([*clauses, *["fix that, or tolerate NotExercised"] * advise]) if clauses else None


def _unlisted_models(workload: WorkloadPlan, attempts: Sequence[AttemptEvidence]) -> list[Finding]:
    """A file's one model is as good as none. Of several, each was meant to take part."""
    named = {each.model for each in workload.references if each.model}
    is_several = len({each.model for each in workload.references if each.model and each.output_tokens}) > 1
    servers = [each.provenance for each in attempts if each.provenance and each.provenance.ready_at]
    if not (unlisted := sorted({name for each in servers for name in named - {each.model, *each.models}})):
        return []
    message = (
        f"the server does not list {listed(unlisted)}, so those requests went to {servers[0].model or 'its model'}"
    )
    advice = "; serve them under those names, or tolerate NotExercised"
    return _finding(Reason.NOT_EXERCISED, message + advice * is_several, gating=is_several)


def _unchecked(cells: Sequence[CellResult], *, several_arms: bool) -> str | None:
    """Whatever the cause, a cell that ran and checked nothing is no evidence."""
    if all(cell.scores and not cell.outputs.checks for cell in cells) and not several_arms:
        return "its scores were compared with nothing; add a concurrency above 1, or a second arm"
    # Lone scores are what the others are compared with, and a late release is a matter of concurrency.
    idle = [cell.id for cell in cells if not (cell.outputs.checks or cell.scores or _never_landed(cell))]
    if idle:
        return f"no output of {listed(idle)} could be compared; add text or logprobs to compare"
    return None


def _never_landed(cell: CellResult) -> bool:
    return set(cell.landed_at or ()) == {None}


def _unwanted_hits(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    if workload.is_generated and any(evidence.cache_hits or evidence.cache_unknown for evidence in every):
        return "the prefix cache could not be kept out of repeated requests, so it may have hidden a fault of prefills"
    fix = "switch the server's prefix cache off, or choose another server.prefixCache"
    if hits := sum(evidence.cache_hits for evidence in every):
        return f"the engine reported a prefix cache hit in {counted(hits, 'wave')}; {fix}"
    if unknown := sum(evidence.cache_unknown for evidence in every):
        return (
            f"{counted(unknown, 'wave')} may have hit the prefix cache, and the server does not report hits; {fix}, "
            "or, if the server has no cache, tolerate CacheNotIsolated"
        )
    return None


def _concurrency(cells: Sequence[CellResult], every: Sequence[WorkloadEvidence]) -> str | None:
    if all(map(_never_landed, cells)):
        return "no intruder landed while its target was decoding; give the server two slots, or make the output longer"
    asked = max(cell.concurrency for cell in cells)
    reached = max(cell.achieved_concurrency or 0 for cell in cells)
    if reached >= asked:
        return None
    if (engines := max((tally.engines for evidence in every for tally in evidence.cells.values()), default=1)) > 1:
        return (
            f"at most {reached} of {asked} requests were shown to share a batch, since the server spreads them over "
            f"{engines} data-parallel engines; start it with one, or tolerate ConcurrencyNotReached"
        )
    return (
        f"at most {reached} of {asked} requests were decoded at once; give the server more slots, "
        "make outputs longer, or ask for a lower concurrency"
    )


def _cannot_fall(every: Sequence[WorkloadEvidence]) -> str | None:
    graded = [evidence for evidence in every if evidence.checker.marks_alone]
    if not graded:
        return None
    mark = next(name for marks in graded[0].checker.marks_alone.values() for name in marks)
    best = max(sum(marks[mark] for marks in evidence.checker.marks_alone.values()) for evidence in graded)
    tolerance = max(tally.marks.tolerance for tally in graded[0].cells.values())
    if not best:
        return f"no item got the mark {mark!r} alone, so that score could not fall; check the pattern and the answers"
    if best <= tolerance:
        return f"only {counted(best, 'item')} got the mark {mark!r} alone, and all may lose it; allow a smaller drop"
    if (level := significance(graded[0].plan.cells[0])) and mcnemar(best, 0) > level:
        return (
            f"only {counted(best, 'item')} got the mark {mark!r} alone, and the loss of all would not be significant; "
            "add items, or remove significance"
        )
    return None


def _never_sampled(workload: WorkloadPlan, every: Sequence[WorkloadEvidence]) -> str | None:
    sampled = (each.key for each in workload.references if each.sampling.temperature)
    pairs = [
        (evidence.references[key], evidence.references[key + GREEDY])
        for key in sampled
        for evidence in every
        if key in evidence.references and key + GREEDY in evidence.references
    ]
    if pairs and all((a.tokens, a.text, a.reasoning) == (b.tokens, b.text, b.reasoning) for a, b in pairs):
        return (
            "the sampled outputs equal the greedy ones, so the sampler was not tested; raise the temperature "
            "or the output length, and check that the engine applies them"
        )
    return None
