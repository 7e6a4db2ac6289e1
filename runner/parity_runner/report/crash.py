"""What a bundle knows of the requests that killed a server. The summary says only that it died."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

from parity_runner.base.wording import counted, listed, shortened
from parity_runner.bundle.reader import Attempt, Unreadable, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.formats.records import WaveRecord
from parity_runner.formats.shrink import Reduction, ShrunkRequest
from parity_runner.formats.summary import Summary
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason
from parity_runner.report.repro.files import best_reductions, shrink_results

_MAX_LINES = 4
_MAX_FIELDS = 8
_MAX_NAME_LENGTH = 40
_CANCELLED = "cancelled by the client"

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
        best = best_reductions(shrink_results(store, attempts)).get(Reason.SERVER_CRASHED)
        if best and not best[0].is_recorded:
            return crash_of(best[0], server)
        wave = _fatal_wave(attempts)
        if best:
            return crash_of(best[0], server, wave.outputs if wave else ())
        return _crash_in(wave, server) if wave else None
    return None


def crash_of(reduction: Reduction, server: str, outputs: Sequence[Output] = ()) -> Crash:
    """`outputs` are those of the wave in which the server died. They narrow down a crash that was not shrunk."""
    steps = [step.members * step.times for step in reduction.steps]
    if not reduction.is_recorded:
        tries = f"in {reduction.reproduced} of {reduction.tries} tries"
        did = f"killed {server} {tries if reduction.reproduced else 'once more, which no further try confirmed'}"
    elif unfinished := _unfinished(reduction.members, outputs):
        steps, did = [unfinished], f"had not finished when {server} died. The cause is not confirmed"
    else:
        did = f"came just before {server} died. The cause is not confirmed"
    count = sum(map(len, steps))
    heading = f"{'This request' if count == 1 else f'These {count:,} requests'} {did}:"
    lines = [*_each_request(steps, reduction.model)]
    return Crash(heading, lines if len(lines) <= _MAX_LINES else [*_by_route([*chain(*steps)], reduction.model)])


def _unfinished(members: Sequence[ShrunkRequest], outputs: Sequence[Output]) -> list[ShrunkRequest]:
    """Empty if the outputs are of another wave, or if all failed: the server may then have died before it."""
    is_same_wave = [each.request for each in members] == [each.request for each in outputs]
    deaths = [each.ended for each in outputs if _was_cut_off(each)]
    if not (is_same_wave and deaths) or all(each.error for each in outputs):
        return []
    unfinished = (each.error and not each.is_refusal and each.sent < min(deaths) for each in outputs)
    return [*compress(members, unfinished)]


def _was_cut_off(output: Output) -> bool:
    """A refusal is an answer, and shows that the server still lived."""
    return bool(output.error) and not (output.cancelled or output.is_refusal)


def _each_request(steps: Sequence[Sequence[ShrunkRequest]], own_model: str | None) -> Iterator[str]:
    for number, members in enumerate(steps):
        for at, (request, count) in enumerate(Counter(_described(each, own_model) for each in members).items()):
            then = "" if number == 0 else "and " if at else "then "
            yield f"{then}{count:,} x {request}" if count > 1 else f"{then}{request}"


def _described(member: ShrunkRequest, own_model: str | None) -> str:
    parts = [f"POST {member.together.path}"]
    if member.together.streamed:
        parts.append("streamed")
    if member.timing.hangs_up:
        parts.append(_CANCELLED)
    if fields := [name if value is None else f"{name}={value}" for name, value in _telling_fields(member, own_model)]:
        parts.append(f"with {listed(fields, limit=_MAX_FIELDS)}")
    return ", ".join(parts)


def _by_route(members: Sequence[ShrunkRequest], own_model: str | None) -> Iterator[str]:
    """Showing a few of many requests would seem to blame those."""
    shown = Counter(each.together.path for each in members).most_common(_MAX_LINES)
    for path, count in shown:
        own = [each for each in members if each.together.path == path]
        cancelled = sum(each.timing.hangs_up for each in own)
        fields = Counter(name for each in own for name, _ in _telling_fields(each, own_model))
        parts = [f"{cancelled:,} {_CANCELLED}"] if cancelled else []
        for name, times in fields.most_common(_MAX_FIELDS):
            parts.append(f"{times:,} with {'another model' if name == 'model' else name}")
        if len(fields) > _MAX_FIELDS:
            parts.append("some with other fields")
        yield f"{count:,} x POST {path}" + (f": {listed(parts, limit=len(parts))}" if parts else "")
    if others := len(members) - sum(count for _, count in shown):
        yield f"and {others:,} to other routes"


def _json_object(body: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(body), dict):
            return fields
    return {}


def _telling_fields(member: ShrunkRequest, own_model: str | None) -> Iterator[tuple[str, str | None]]:
    """Each with its value, if that is short."""
    body = _json_object(member.together.body)
    if body.get("model") not in (None, own_model):
        yield "model", shortened(str(body["model"]), _MAX_NAME_LENGTH)
    if body.get("prompt_logprobs") is not None:
        yield "prompt_logprobs", None
    for name, neutral in _NEUTRAL.items():
        if (value := body.get(name)) and value != neutral:
            yield name, str(value) if type(value) in (int, float) else None


def _fatal_wave(attempts: Sequence[Attempt]) -> WaveRecord | None:
    crashed = (each for each in reversed(attempts) if each.end and each.end.outcome == "Crashed")
    return next((wave for each in crashed for wave in each.last_waves() if wave.errors_explained_by == "Crashed"), None)


def _crash_in(wave: WaveRecord, server: str) -> Crash:
    """Without shrinking, the bundle has no request as it went over the wire."""
    failed = dict.fromkeys(each.request for each in wave.outputs if _was_cut_off(each))
    where = f"a wave of {counted(len(wave.outputs), 'request')} in {wave.cell or wave.workload}"
    names = listed(failed, limit=_MAX_LINES) or "none; it died after it had answered"
    return Crash(f"The runner found {server} dead during {where}. These failed:", [names])
