"""What `parity plan` shows of a search: its candidates, and about what it will cost."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

from parity_runner.base.redaction import Redactor, secrets_in_spec
from parity_runner.base.wording import counted, duration
from parity_runner.plan import ExperimentPlan
from parity_runner.report.cost import ASSUMPTION, cost_of
from parity_runner.report.plan import differences
from parity_runner.spec.search import ParitySearch, SearchSpec

_GOALS = {
    "bisect": "the first bad one of {}",
    "culprit": "the smallest set of {} that brings the fault",
    "fastest": "the fastest set of {} that passes the gates",
}
_MAX_LISTED = 16


def search_plan_document(search: ParitySearch, plan: ExperimentPlan) -> dict[str, Any]:
    """`plan` is that of any of its pairs."""
    spec, redact = search.spec, Redactor(secrets_in_spec(search.plain()))
    pairs = {index: [pair.server_for(arm) for arm in pair.arm_names] for index, pair in spec.pairs()}
    first = next(iter(pairs.values()))[0]
    return {
        "name": search.metadata.name,
        "mode": spec.mode,
        "command": redact.within([first.url] if first.url else [*first.argv]),
        "candidates": [
            {"name": name, "differences": redact.within([*differences(*pairs[at])] if at in pairs else [])}
            for at, name in enumerate(spec.names)
        ],
        "budget": spec.budget.plain(),
        "starts": _usual_starts(spec),
        "requestsPerBlock": plan.requests_per_block(0),
        "costPerStart": cost_of(next(spec.pairs())[1], plan, [*plan.blocks[:1]]),
    }


def _usual_starts(spec: SearchSpec) -> int:
    """For a steady fault with one cause."""
    count, each = len(spec.names), 1 + spec.needs_pairs
    if spec.fastest:
        return 1 + each * ((2**count - 1) if count <= 5 else 3 * count) + 17
    return 1 + each * (1 + math.ceil(math.log2(count - bool(spec.bisect))) + bool(spec.culprit)) + 4


def search_plan_lines(document: dict[str, Any]) -> Iterator[str]:
    candidates, is_bisect, budget = document["candidates"], document["mode"] == "bisect", document["budget"]
    goal = _GOALS[document["mode"]].format(counted(len(candidates), "build" if is_bisect else "change"))
    yield f"{document['name']}: finds {goal}\n"
    yield "The first build" if is_bisect else "The bare server"
    yield f"  {shlex.join(document['command'])}\n"
    yield "Builds, each against the one before" if is_bisect else "Changes"
    for at, each in enumerate(candidates):
        if at < _MAX_LISTED - 1 or at == len(candidates) - 1:
            unchanged = "the same" if at or not is_bisect else "taken to be good"
            yield f"  {each['name']}: {'; '.join(each['differences']) or unchanged}"
        elif at == _MAX_LISTED - 1:
            yield f"  ({len(candidates) - _MAX_LISTED:,} more)"
    seconds, starts = document["costPerStart"]["seconds"], document["starts"]
    yield "\nCard time"
    requests, most = counted(document["requestsPerBlock"], "request"), counted(budget["starts"], "start")
    yield f"  About {duration(starts * seconds)}: {counted(starts, 'start')} of {requests} each"
    if starts > budget["starts"]:
        yield f"  The budget has only {most}, so it may end without an answer; raise budget.starts"
    else:
        yield f"  A rare fault, a slowdown or a broken build takes more, up to {most} or {budget['time']}"
    yield f"  {ASSUMPTION}"
