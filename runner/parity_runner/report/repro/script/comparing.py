"""Tells where a reply differs from its reference."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from parity_runner.report.repro.script.case import CASE
from parity_runner.report.repro.script.replies import Reply, ReplyError, ending

UNITS = {"tokens": "token", "text": "character", "logprobs": "the log-prob of token", "bytes": "byte"}


def evidence(reply: Reply, kind: str) -> Any:
    return reply.data if kind == "bytes" else reply.choice()[kind]


def first_difference(old: Any, new: Any) -> int | None:
    """As numbers, 0.0 would equal -0.0."""
    shorter = min(len(old), len(new))
    return next(
        (at for at in range(shorter) if repr(old[at]) != repr(new[at])), None if len(old) == len(new) else shorter
    )


def lacks_only_a_partial_character(whole: str, stream: str) -> bool:
    """A stream holds back a last character that is incomplete."""
    return whole.endswith("\ufffd") and whole.startswith(stream)


def divergence(expected: Reply, actual: Reply) -> tuple[str, Any, Any] | None:
    """Where they first differ, and what each has there."""
    found = (whole_replies if "reply" in CASE["compare"] else chosen_evidence)(expected, actual)
    return next(found, None) or next(endings_and_counts(expected, actual), None)


def chosen_evidence(expected: Reply, actual: Reply) -> Iterator[tuple[str, Any, Any]]:
    streamed = actual.request["streamed"]
    # A stream may drop token IDs.
    dropped = streamed and len(evidence(actual, "tokens")) != actual.length
    kinds = [kind for kind in UNITS if kind in CASE["compare"] and not (kind == "tokens" and dropped)]
    # Tokens may have no text, so empty text is evidence as long as there is other evidence too.
    required = [kind for kind in kinds if kind != "text"]
    complete = all(evidence(expected, kind) and evidence(actual, kind) for kind in required)
    if not complete or not (required or evidence(expected, "text")):
        raise ReplyError(f"the replies lack {' or '.join(CASE['compare'])}; check that the server is {CASE['engine']}")
    if not kinds:
        raise ReplyError("a stream dropped token IDs, and nothing else is compared")
    for kind in kinds:
        old, new = evidence(expected, kind), evidence(actual, kind)
        if (at := first_difference(old, new)) is not None and not (
            streamed and kind == "text" and lacks_only_a_partial_character(old, new)
        ):
            shown = slice(at, at + 32) if kind == "bytes" else slice(None)
            yield f"from {UNITS[kind]} {at} on, counted from 0", old[shown], new[shown]
    remaining = iter(evidence(expected, "tokens"))
    if dropped and "tokens" in CASE["compare"] and not all(token in remaining for token in evidence(actual, "tokens")):
        yield "in its tokens", evidence(expected, "tokens"), evidence(actual, "tokens")


def whole_replies(expected: Reply, actual: Reply) -> Iterator[tuple[str, Any, Any]]:
    if expected.embeddings or actual.embeddings:
        if expected.embeddings != actual.embeddings:
            was, now = ([vector[:3] for vector in each.embeddings] for each in (expected, actual))
            yield "in its embeddings, which begin", was, now
        return
    if expected.choices.keys() != actual.choices.keys():
        yield "in the indexes of its choices", sorted(expected.choices), sorted(actual.choices)
    for index, old in sorted(expected.choices.items()):
        which = f" of choice {index}" if len(expected.choices) > 1 else ""
        for name, was, now in choice_parts(old, actual.choice(index), actual.request["streamed"]):
            if (at := first_difference(was, now)) is not None:
                yield f"in the {name}{which}, from position {at} on, counted from 0", was, now


def choice_parts(old: dict[str, Any], new: dict[str, Any], streamed: bool) -> Iterator[tuple[str, Any, Any]]:
    has_calls = old["calls"] or new["calls"]
    if streamed and has_calls and ending(old) == ending(new) == "length":
        # A stream has begun a last call that a whole reply gives as text, completes, or leaves out with the others.
        calls = max(0, min(len(old["calls"]), len(new["calls"])) - 1)
        shared = min(len(each["text"].strip()) for each in (old, new))
        old, new = (
            {**each, "text": each["text"].strip()[:shared], "calls": dict([*each["calls"].items()][:calls])}
            for each in (old, new)
        )
    # Parsers trim a whole reply and write its arguments anew, and cannot do that to a stream.
    trims = streamed and (has_calls or old["reasoning"] or new["reasoning"])
    for name in ("reasoning", "text"):
        was, now = (each[name].strip() if trims else each[name] for each in (old, new))
        if not (streamed and lacks_only_a_partial_character(was, now)):
            yield name, was, now
    yield "tool calls", calls_of(old, streamed), calls_of(new, streamed)
    yield "finish reason", ending(old), ending(new)
    for name in ("tokens", "logprobs"):
        is_whole = len(old[name]) == len(new[name]) or (name in CASE["differing"] and (new[name] or not streamed))
        if old[name] and is_whole:
            yield name, old[name], new[name]


def calls_of(choice: dict[str, Any], parsed: bool) -> list[tuple[str, str]]:
    def spelled(arguments: str) -> str:
        try:
            return json.dumps(json.loads(arguments or "{}"), sort_keys=True) if parsed else arguments
        except ValueError:
            return arguments

    return [(call["name"], spelled(call["arguments"])) for call in choice["calls"].values()]


def endings_and_counts(expected: Reply, actual: Reply) -> Iterator[tuple[str, Any, Any]]:
    old, new = ([ending(each.choice()), each.count, each.usage.get("prompt_tokens")] for each in (expected, actual))
    if any(None not in (was, new[at]) and was != new[at] for at, was in enumerate(old)):
        yield "in how it ends, or in its counts of output and prompt tokens", old, new


def closeness(one: list[float], other: list[float]) -> float:
    """The cosine of two embeddings, or less if their lengths differ."""
    length = math.hypot(*one)
    return 1 - min(math.dist(one, other) / length, 2) ** 2 / 2 if len(one) == len(other) and length else 0


def is_damage(expected: Reply, actual: Reply, known: Reply) -> bool:
    """Whether no rounding explains how they differ. `known` is the reference whose margins were recorded."""
    if expected.embeddings:
        pairs = zip(expected.embeddings, actual.embeddings)  # noqa: B905  (for Python 3.9)
        return any(closeness(*pair) < CASE["damage"]["cosine"] for pair in pairs)
    if is_garbage(actual):
        return not is_garbage(expected)
    old, new = evidence(expected, "tokens"), evidence(actual, "tokens")
    if not (old and len(new) == actual.length):
        old, new = [], []
        if evidence(expected, "text") != evidence(actual, "text"):
            return False
    at = first_difference(old, new)
    if at in CASE["damage"]["confident"] and evidence(known, "tokens")[: (at or 0) + 1] == old[: (at or 0) + 1]:
        return True
    scores = zip(evidence(expected, "logprobs")[:at], evidence(actual, "logprobs"))  # noqa: B905
    return any(abs(was - now) > CASE["damage"]["nats"] for was, now in scores)


def is_garbage(reply: Reply) -> bool:
    # An output may have been cut to one token, which is too short for a run. That token may begin a character.
    text = evidence(reply, "text")
    is_stuck = re.search(CASE["garbage"]["stuck"], text if text.endswith("\ufffd") else text * 4) is not None
    return is_stuck or any(abs(value) >= CASE["garbage"]["logprob"] for value in evidence(reply, "logprobs"))


def refuse_garbage(replies: list[Reply]) -> None:
    """Garbage that repeats exactly is no sign of a fix."""
    # Real requests may rightly get one answer.
    prompts = 1 if "reply" in CASE["compare"] else len({each.request["body"] for each in replies})
    alike = prompts > 1 and replies[0].length >= 8 and len({repr((each.choices, each.data)) for each in replies}) == 1
    if alike or any(map(is_garbage, replies)):
        text = evidence(replies[0], "text")[:80]
        raise ReplyError(f"the server answers with garbage, or alike to every prompt: {text!r}")


def took_turns(replies: list[Reply]) -> bool:
    """A busy server stamps a reply late, so a slight overlap shows no batch."""
    spans = sorted(reply.span for reply in replies if reply.span)
    middles = [(start + end) / 2 for start, end in spans]
    return len(spans) == len(replies) > 1 and all(spans[at - 1][1] <= middles[at] for at in range(1, len(spans)))
