"""What a bundle knows of the requests that killed a server. The summary says only that it died."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from parity_runner.base.wording import counted, listed, shortened
from parity_runner.bundle.reader import Attempt, Unreadable, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.formats.shrink import Reduction, ShrunkRequest
from parity_runner.formats.summary import Summary
from parity_runner.model.verdict import Reason
from parity_runner.report.repro.files import best_reductions, shrink_results

_MAX_LINES = 4
_MAX_FIELDS = 5
_MAX_NAME_LENGTH = 40

_NEUTRAL: dict[str, int] = {
    **dict.fromkeys(("response_format", "tools", "tool_choice", "echo", "logit_bias", "stop", "min_tokens"), 0),
    **dict.fromkeys(("dimensions", "encoding_format", "chat_template_kwargs", "lora", "lora_path", "logprobs"), 0),
    **dict.fromkeys(("temperature", "min_p", "presence_penalty", "frequency_penalty"), 0),
    **dict.fromkeys(("n", "repetition_penalty", "repeat_penalty"), 1),
}
"""The fields that turn a feature on, each with the value at which it does not. Other fields go with most requests."""


@dataclass(frozen=True)
class Crash:
    heading: str
    """Says how sure it is that these requests are the cause."""
    lines: list[str]


def read_crash(store: Store, summary: Summary) -> Crash | None:
    """Of one arm, and of a gated one if any crashed."""
    crashes = [each for each in summary.findings if each.reason == Reason.SERVER_CRASHED]
    if not crashes:
        return None
    arm = max(crashes, key=lambda each: each.gating).arm
    server = f"arm {arm}" if len(summary.arms) > 1 else "the server"
    # A later release's records must not keep its summary from being shown.
    with suppress(Unreadable):
        attempts = [each for each in read_attempts(store) if each.claim.arm == arm]
        if best := best_reductions(shrink_results(store, attempts)).get(Reason.SERVER_CRASHED):
            return crash_of(best[0], server)
        return _failed_wave(attempts, server)
    return None


def crash_of(reduction: Reduction, server: str) -> Crash:
    count = sum(len(step.members) * step.times for step in reduction.steps)
    these = "This request" if count == 1 else f"These {count:,} requests"
    if reduction.is_recorded:
        heading = f"{these} came just before {server} died. The cause is not confirmed:"
    elif reduction.tries:
        heading = f"{these} killed {server} in {reduction.reproduced} of {reduction.tries} tries:"
    else:
        heading = f"{these} killed {server} again, with no further try to confirm it:"
    return Crash(heading, [*_request_lines(reduction)])


def _request_lines(reduction: Reduction) -> Iterator[str]:
    """In the order of sending. Of too many, the last step's are kept, and within a step those that were cancelled."""
    counts: Counter[tuple[int, bool, str]] = Counter()
    for number, step in enumerate(reduction.steps):
        for member in step.members:
            counts[number, member.timing.hangs_up, _described(member, reduction.model)] += step.times
    kept = sorted(counts, key=lambda each: each[:2], reverse=True)[:_MAX_LINES]
    previous = None
    for key in filter(kept.__contains__, counts):
        number, _, request = key
        then = "then " if previous not in (None, number) else ""
        times = f"{counts[key]:,} x " if counts[key] > 1 else ""
        previous = number
        yield f"{then}{times}{request}"
    if others := counts.total() - sum(counts[each] for each in kept):
        yield f"and {counted(others, 'other')}"


def _described(member: ShrunkRequest, own_model: str | None) -> str:
    wire, parts = member.together, [f"POST {member.together.path}"]
    if wire.streamed:
        parts.append("streamed")
    if member.timing.hangs_up:
        parts.append("cancelled by the client")
    if fields := [*_telling_fields(_json_object(wire.body), own_model)]:
        parts.append(f"with {listed(fields, limit=_MAX_FIELDS)}")
    return ", ".join(parts)


def _json_object(body: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(body), dict):
            return fields
    return {}


def _telling_fields(body: dict[str, Any], own_model: str | None) -> Iterator[str]:
    if body.get("model") not in (None, own_model):
        yield f"model {shortened(str(body['model']), _MAX_NAME_LENGTH)}"
    if body.get("prompt_logprobs") is not None:
        yield "prompt_logprobs"
    for name, neutral in _NEUTRAL.items():
        if (value := body.get(name)) and value != neutral:
            yield f"{name}={value:g}" if type(value) in (int, float) else name


def _failed_wave(attempts: Sequence[Attempt], server: str) -> Crash | None:
    """Without shrinking, the bundle has no request as it went over the wire."""
    crashed = (each for each in attempts if each.end and each.end.outcome == "Crashed")
    waves = (wave for attempt in crashed for wave in attempt.waves() if wave.errors_explained_by == "Crashed")
    if (wave := next(waves, None)) is None:
        return None
    failed = dict.fromkeys(each.request for each in wave.outputs if each.error)
    where = f"a wave of {counted(len(wave.outputs), 'request')} in {wave.cell or wave.workload}"
    return Crash(f"The runner found {server} dead during {where}. These failed:", [listed(failed, limit=_MAX_LINES)])
