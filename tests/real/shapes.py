"""Compares a scripted server's replies with a real one's: status, media type, and the place and type of every value.

The scripted server may invent nothing. It may leave out what is always null, and the keys that a test names as unread.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import httpx
from prometheus_client.parser import text_string_to_metric_families

_TYPES = {type(None): "null", bool: "boolean", int: "number", float: "number", str: "string"}
# Their values are words of the protocol, where others are a model's output or a measurement.
_WORDS = {"object", "role", "type", "finish_reason", "stop_type"}
QUESTION = [{"role": "user", "content": "Is Oslo on the coast?"}]
SCHEMA = {
    "type": "object",
    "properties": {"coastal": {"type": "boolean"}},
    "required": ["coastal"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Probe:
    path: str
    body: dict | None = None
    """Without one, it is a GET."""
    excerpt: bool = False
    """The real reply is a long description of the server, of which the scripted one need give only a part."""


def chat_probes(**common) -> dict[str, Probe]:
    """Requests whose replies have the same shape whatever the model says."""
    tool = {"type": "function", "function": {"name": "note", "parameters": SCHEMA, "strict": True}}
    kinds = {
        "chat": {"max_tokens": 3},
        "chat-json": {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}},
        "chat-tool": {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False},
    }
    ways = {"": {}, "-stream": {"stream": True, "stream_options": {"include_usage": True}}}
    base = {"messages": QUESTION, "temperature": 0, "max_tokens": 64, **common}
    return {
        kind + way: Probe("/v1/chat/completions", base | fields | streaming)
        for kind, fields in kinds.items()
        for way, streaming in ways.items()
    }


def differences(real: str, scripted: str, probe: Probe, unread: Collection[str] = ()) -> list[str]:
    theirs, ours = (set(_shape(_send(url, probe))) for url in (real, scripted))
    left_out = {
        (place, kind)
        for place, kind in theirs - ours
        if not (probe.excerpt or kind == "null" or set(re.findall(r"\w+", place)) & set(unread))
    }
    return _report(ours - theirs, left_out)


def metric_differences(real: str, scripted: str, read: Collection[str]) -> list[str]:
    """The scripted server's metrics must be real ones, with their types and labels, and include all that are `read`."""
    theirs, ours = (set(_series(url)) for url in (real, scripted))
    assert set(read) <= {name for name, _ in theirs}, "the real server lacks a metric that the product reads"
    # An info metric's labels are a description of the server.
    excerpts = {
        (name, labels)
        for name, labels in ours
        if name.endswith("_info") and any(name == other and set(labels) <= set(more) for other, more in theirs)
    }
    absent = set(read) - {name for name, _ in ours}
    return _report(ours - theirs - excerpts, {each for each in theirs if each[0] in absent})


def _report(invented: set, left_out: set) -> list[str]:
    sides = {"only scripted": invented, "only real": left_out}
    return [f"{side}: {place} {kind}" for side, found in sides.items() for place, kind in sorted(found)]


def _send(url: str, probe: Probe) -> httpx.Response:
    method = "GET" if probe.body is None else "POST"
    return httpx.request(method, url + probe.path, json=probe.body, timeout=300, trust_env=False)


def _series(url: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    for family in text_string_to_metric_families(_send(url, Probe("/metrics")).raise_for_status().text):
        for sample in family.samples:
            yield sample.name, (f"({family.type})", *sorted(sample.labels))


def _shape(reply: httpx.Response) -> Iterator[tuple[str, str]]:
    yield "status", str(reply.status_code)
    if not reply.content:
        return
    media = reply.headers.get("content-type", "").partition(";")[0]
    yield "media", media
    if media == "application/json":
        yield from _values(reply.json(), "body")
    elif media == "text/event-stream":
        events = re.findall(r"^data: ?(.*)$", reply.text, re.MULTILINE)
        if events[-1] == "[DONE]":
            yield "end", events.pop()
        # How many tokens an event holds depends on timing, so only the last is told from the rest.
        for event in events:
            yield from _values(json.loads(event), "event")
        yield from _values(json.loads(events[-1]), "last")


def _values(value: object, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(inner, f"{place}.{_name(key, place)}")
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, f"{place}[]")
    elif isinstance(value, str) and place.rpartition(".")[2] in _WORDS:
        yield place, repr(value)
    else:
        yield place, _TYPES[type(value)]


def _name(key: str, place: str) -> str:
    """Log-probs are keyed by a token's ID or its text."""
    if re.fullmatch(r"(token_id:)?\d+", key):
        return re.sub(r"\d+", "<id>", key)
    return "<text>" if place.endswith(".logprobs.top_logprobs[]") else key
