"""Which parts of an engine a load was shown to exercise."""

from collections import Counter
from collections.abc import Sequence

from parity_runner.analysis.evidence.cell import CellEvidence
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.base.wording import counted, listed
from parity_runner.engines.config import EngineConfig
from parity_runner.formats.summary import Exercised
from parity_runner.model.capabilities import Feature


def exercised(every: Sequence[WorkloadEvidence], config: EngineConfig) -> list[Exercised]:
    """`every` is what one arm's server showed, in any number of workloads and attempts."""
    waves: Counter[Feature] = sum((evidence.features for evidence in every), Counter())
    tallies = [tally for evidence in every for tally in evidence.cells.values()]
    landed = sum(place is not None for tally in tallies if tally.engines == 1 for place in tally.landings.values())
    asked = {feature for evidence in every for cell in evidence.plan.cells for feature in cell.exercises}

    def seen(feature: Feature, count: int, otherwise: str | None = None) -> Exercised:
        detail = counted(count, "wave") if count else why_impossible(feature, every, config) or otherwise
        told = count or feature in asked or otherwise
        return Exercised(feature=feature, shown=count > 0, detail=detail if told else None)

    chunk = config.prefill_chunk
    split = sum(n for evidence in every for tokens, n in evidence.prompt_loads.items() if chunk and tokens > chunk)
    untold = "the server does not tell"
    speculation = seen("speculation", waves["speculation"], "on, with no draft reported" if config.speculates else None)
    if speculation.shown and not any(evidence.drafted_under_load for evidence in every):
        speculation = speculation.model_copy(update={"detail": f"{speculation.detail}, none under load"})
    return [
        _of_batching(tallies),
        seen("cache hits", waves["cache hits"]),
        speculation,
        seen("shared steps", landed if config.shares_steps else 0, untold if landed else None),
        seen("split prefill", split, untold if "split prefill" in asked else None),
        seen("preemption", waves["preemption"]),
        *_of_traffic(every),
    ]


def _of_batching(tallies: Sequence[CellEvidence]) -> Exercised:
    batch = max((tally.concurrency or 0 for tally in tallies), default=0)
    engines = max((tally.engines for tally in tallies), default=1)
    where = f" on one of {engines} engines" if engines > 1 else ""
    detail = f"up to {counted(batch, 'request')}{where}" if batch else None
    return Exercised(feature="batching", shown=batch > 1, largest_batch=batch or None, engines=engines, detail=detail)


def _of_traffic(every: Sequence[WorkloadEvidence]) -> list[Exercised]:
    """Only what some workload could have brought about is listed."""
    own = [evidence.coverage for evidence in every]
    named = {model for each in own for model in each.models}
    if not any(evidence.plan.is_generated for evidence in every) and len(named) < 2:
        return []
    unlike = sorted({model for each in own for model in each.unlike_models})
    found: dict[Feature, str | None] = {"adapters": f"{listed(unlike)} gave replies of their own" if unlike else None}
    if any(evidence.plan.is_generated for evidence in every):
        evicted, cancelled = sum(each.evicted for each in own), sum(each.cancelled for each in own)
        found["eviction"] = f"{counted(evicted, 'request')} found a prefix gone" if evicted else None
        found["cancelling"] = f"{counted(cancelled, 'stream')} in mid-generation" if cancelled else None
    return [Exercised(feature=feature, shown=bool(detail), detail=detail) for feature, detail in found.items()]


def why_impossible(feature: Feature, every: Sequence[WorkloadEvidence], config: EngineConfig) -> str | None:
    """Why the server's own settings rule it out for this load."""
    if feature == "shared steps" and config.shares_steps is False:
        return "the server never runs a prefill in a step that decodes, so no step could be shared"
    if feature == "cache hits" and not any(evidence.features["cache hits"] for evidence in every):
        return "the server showed no prefix cache hit"
    longest = max((tokens for evidence in every for tokens in evidence.prompt_loads), default=0)
    if feature == "split prefill" and config.prefill_chunk and 0 < longest <= config.prefill_chunk:
        return f"a wave's prompts had at most {longest:,} tokens and fit into one step, so no prefill was split"
    return None
