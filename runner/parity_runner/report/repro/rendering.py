"""Joins the parts of the script into one file, with one reduction's data filled into CASE."""

import ast
import math
from importlib.resources import files
from pprint import pformat
from typing import Any

from parity_runner.engines import ENGINES
from parity_runner.formats.shrink import Reduction, ShrunkRequest, ShrunkStep
from parity_runner.model import embeddings
from parity_runner.model.garbage import IMPOSSIBLE_LOGPROB, STUCK
from parity_runner.model.output import ENDINGS, Output
from parity_runner.model.recurrence import tries_to_recur
from parity_runner.report.repro.bug_report import setting_of

_PARTS = ("replies", "sending", "comparing", "rules", "case", "main")
_EMPTY = "CASE: dict[str, Any] = {}"
_TRIES = 5
"""The tries for a case that failed every time. A rarer fault gets more, in proportion."""
_TIMING_FACTOR = 4
"""Multiplies the tries if the fault may depend on when requests arrive, which varies from client to client."""
_MAX_UNTIMED_WIDTH = 8
"""With more requests in flight, their order of arrival is taken to matter."""
_TRIES_FOR_LASTING_DAMAGE = 2
_TIMEOUT_SECONDS = 600
_UNHEALTHY_SECONDS = 15


def render_script(reduction: Reduction, engine_name: str) -> str:
    engine, found = ENGINES[engine_name], reduction.divergence
    timed_out = (found.problem or "").removeprefix("timed out after ").removesuffix(" s")
    case = {
        "engine": engine_name,
        "model": reduction.model,
        "symptom": reduction.symptom,
        "setting": setting_of(reduction),
        "tries": tries_for(reduction),
        "timeout": int(timed_out) if timed_out.isdecimal() else _TIMEOUT_SECONDS,
        "unhealthy": _UNHEALTHY_SECONDS,
        "health": engine.health_paths[0],
        "compare": [*reduction.compare],
        "differing": [*found.differing],
        "salt": reduction.salt,
        "reset": engine.reset_path if reduction.resets_cache else None,
        "reloads": engine.resets_by_reloading,
        "referencesLast": reduction.references_last,
        "lasts": reduction.lasts,
        "jsonLines": engine.streams_json_lines,
        "endsWithDone": engine.ends_with_done,
        "reply": engine.reply_map._asdict(),
        "finishes": ENDINGS,
        "fullLength": engine.full_length,
        "garbage": {"stuck": STUCK.pattern, "logprob": IMPOSSIBLE_LOGPROB},
        "damage": {"nats": found.nats, "confident": found.confident, "cosine": embeddings.DAMAGED},
        "recorded": _recorded(reduction),
        "steps": [*map(_step, reduction.steps)],
    }
    # The repr of JSON values is a literal, whatever their strings hold.
    literal = pformat(case, width=116, sort_dicts=False, compact=True).replace("\n", "\n    ")
    before, after = _joined().split(_EMPTY)
    return f"{before}CASE: dict[str, Any] = (\n    {literal}\n){after}"


def tries_for(reduction: Reduction) -> int:
    if reduction.lasts:
        return _TRIES_FOR_LASTING_DAMAGE
    if reduction.is_recorded or (reduction.tries and not reduction.reproduced):
        size = reduction.now
        one_in = reduction.one_in if len(reduction.members) > 1 else 0
        return max(
            0 if one_in else _TRIES * _TIMING_FACTOR,
            tries_to_recur(one_in, size.requests, size.prompt_length + size.output_tokens),
        )
    has_timing = any(each.timing.delay or each.timing.hangs_up for each in reduction.members)
    is_timed = has_timing or reduction.width > _MAX_UNTIMED_WIDTH
    is_flaky = reduction.reproduced < reduction.tries or reduction.symptom == "crash"
    tries = math.ceil(_TRIES * (reduction.tries or _TRIES) / (reduction.reproduced or 1))
    return tries * _TIMING_FACTOR if is_timed or is_flaky else tries


def _joined() -> str:
    """The last part's docstring, all imports of the standard library, and then each part's code."""
    imports: set[str] = set()
    code, heading = [], ""
    for name in _PARTS:
        source = files(f"{__package__}.script").joinpath(f"{name}.py").read_text(encoding="utf-8")
        lines, (docstring, *rest) = source.splitlines(keepends=True), ast.parse(source).body
        own = [each for each in rest if isinstance(each, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(each) for each in own}
        heading = "".join(lines[: docstring.end_lineno])
        code.append("".join(lines[own[-1].end_lineno :]).strip("\n"))
    standard = (each for each in imports if not each.startswith("from parity_runner."))
    ordered = sorted(standard, key=lambda each: ("__future__" not in each, each.startswith("from"), each))
    return "\n".join([heading, *ordered, "", "", "\n\n\n".join(code), ""])


def _step(step: ShrunkStep) -> dict[str, Any]:
    return {"cache": step.cache, "width": step.width, "times": step.times, "members": [*map(_member, step.members)]}


def _member(member: ShrunkRequest) -> dict[str, Any]:
    """Leaves out empty fields. Earlier releases stored no `is_watched`, so a request with a reference is watched."""
    timing, stored = member.timing, member.plain()
    given = {
        "isWatched": member.is_watched or bool(member.alone),
        "delay": timing.delay,
        "follows": timing.follows,
        "hangUpAt": timing.hang_up_at,
        **{key: stored[key] for key in ("releaseAt", "together", "alone", "relation", "sources")},
    }
    hang_up = {} if timing.hang_up_after is None else {"hangUpAfter": timing.hang_up_after}
    return hang_up | {key: value for key, value in given.items() if value}


def _recorded(reduction: Reduction) -> dict[str, Any]:
    found, output = reduction.divergence, reduction.divergence.output
    known: dict[str, Any] = {"member": found.member}
    if output and reduction.symptom == "error":
        return known | {"status": output.status, "body": output.body}
    if output and (reduction.lasts or reduction.symptom != "differs"):
        known |= {"output": as_reply(output), "hasMore": bool(output.extra), "problem": found.problem or ""}
        known |= {"reference": as_reply(found.reference)} if found.reference else {}
    return known


def as_reply(output: Output) -> dict[str, Any]:
    """In OpenAI's form, which the script reads anyway."""
    choices = [
        {
            "index": each.index,
            "message": {
                "content": each.text,
                "reasoning": each.reasoning,
                "refusal": (output.extra or {}).get("refusal"),
                "tool_calls": [{"id": call.id, "function": call.plain()} for call in each.tool_calls or ()],
            },
            "finish_reason": each.finish_reason,
            "token_ids": each.tokens,
            "logprobs": {"token_logprobs": each.logprobs},
        }
        for each in output.choices
    ]
    # No literal spells NaN.
    vectors = [[v if math.isfinite(v) else 0 for v in embeddings.values_of(each)] for each in output.embeddings or ()]
    usage = {
        "completion_tokens": output.token_count,
        "prompt_tokens": output.prompt_tokens,
        "prompt_tokens_details": {"cached_tokens": output.cached_tokens},
        # The sum is not kept where it is right.
        "total_tokens": -1 if "totalTokens" in (output.extra or {}) else None,
    }
    return {"choices": [] if vectors else choices, "data": [{"embedding": each} for each in vectors], "usage": usage}
