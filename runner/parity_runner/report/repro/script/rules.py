"""What the API promises of a reply. Each flaw is a clause about "it"."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from parity_runner.report.repro.script.comparing import closeness
from parity_runner.report.repro.script.replies import Reply, ending, find

TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
MIN_CONTEXT = 240
OVERRULE_A_BIAS = (
    "response_format",
    "tools",
    "structured_outputs",
    "grammar",
    "json_schema",
    "min_tokens",
    "ignore_eos",
    "frequency_penalty",
    "bad_words",
    "allowed_token_ids",
)


def flaws(reply: Reply) -> Iterator[str]:
    """Those that need no other reply."""
    body = json.loads(reply.request["body"])
    given = body.get("prompt", body.get("input"))
    items = len(given) if isinstance(given, list) and not all(isinstance(each, int) for each in given) else 1
    if reply.request["path"].endswith("/embeddings"):
        yield from embedding_flaws(reply.embeddings, items, body.get("dimensions"))
        return
    wanted, usage = items * (body.get("n") or 1), reply.usage
    indexes = sorted(at for at, each in reply.choices.items() if each["finish"])
    if len(indexes) != wanted or indexes != [*range(len(indexes))]:
        yield f"its choices have the indexes {indexes}, and it asked for {wanted}"
    if (find(usage, "prompt_tokens_details.cached_tokens") or 0) > (usage.get("prompt_tokens") or math.inf):
        yield f"it counts more cached tokens than its prompt has: {usage}"
    total, *counts = (usage.get(f"{name}_tokens") for name in ("total", "prompt", "completion"))
    if None not in (total, *counts) and total != sum(filter(None, counts)):
        yield f"its total is not the sum of its tokens: {usage}"
    if not (body.get("echo") or body.get("best_of")):
        scored = sum(max(len(each["tokens"]), len(each["logprobs"])) for each in reply.choices.values())
        words = sum(len(each["text"].split()) for each in reply.choices.values())
        if (most := max(reply.count or 0, scored, words // 2)) > limit_of(body) * wanted:
            yield f"it has {most} tokens for a limit of {limit_of(body)}"
        if reply.count is not None and max(scored - len(reply.choices), bool(words)) > reply.count:
            yield f"its usage counts {reply.count} tokens, and it holds more"
    lacks_only_a_partial_character = len(reply.choices) == 1 and all(
        ending(each) == "length" for each in reply.choices.values()
    )
    count, prompt = reply.count or 0, usage.get("prompt_tokens") or MIN_CONTEXT
    if lacks_only_a_partial_character and 0 < count < limit_of(body) < math.inf and prompt + count < MIN_CONTEXT:
        yield f"it finished at its limit after {count} of {limit_of(body)} tokens"
    for choice in reply.choices.values():
        yield from choice_flaws(body, choice)
        yield from bias_flaws(body, choice)


def limit_of(body: dict[str, Any]) -> float:
    return body.get("max_completion_tokens") or body.get("max_tokens") or math.inf


def stops_of(body: dict[str, Any]) -> list[str]:
    return [each for each in (body["stop"] if isinstance(body.get("stop"), list) else [body.get("stop")]) if each]


def embedding_flaws(vectors: list[list[float]], items: int, dimensions: int | None) -> Iterator[str]:
    sizes = {len(each) for each in vectors}
    if len(vectors) != items or len(sizes) > 1 or dimensions not in (None, *sizes):
        yield f"it has {len(vectors)} embeddings for {items} inputs, of the sizes {sorted(sizes)}"
    if not all(any(each) and all(map(math.isfinite, each)) for each in vectors):
        yield "an embedding is all zeros, or holds NaN"


def choice_flaws(body: dict[str, Any], choice: dict[str, Any]) -> Iterator[str]:
    text, calls, manner = choice["text"], [*choice["calls"].values()], body.get("tool_choice")
    if not any(map(body.get, ("echo", "include_stop_str_in_output", "no_stop_trim", "min_tokens"))):
        yield from (f"its text holds the stop string {stop!r}: {text!r}" for stop in stops_of(body) if stop in text)
    if calls and (manner == "none" or not body.get("tools")):
        yield "it called a tool, and none was on offer"
    if ending(choice) == "tool_calls" and not (calls or "functions" in body):
        yield f"it finished with {choice['finish']!r}, and called no tool"
    # A limit or a stop string may cut anything short.
    if ending(choice) == "length" or stops_of(body) or choice.get("refusal"):
        return
    if len({call["id"] for call in calls if call["id"].strip()}) < len(calls):
        yield "a tool call of it has no ID of its own"
    if len(calls) > 1 and body.get("parallel_tool_calls") is False:
        yield f"it made {len(calls)} tool calls, and parallel_tool_calls is false"
    named = find(manner, "function.name") if isinstance(manner, dict) else None
    if (named or manner == "required") and body.get("tools"):
        offered = {find(each, "function.name"): find(each, "function.parameters") for each in body["tools"]}
        yield from () if calls else ["it called no tool, and tool_choice requires one"]
        for call in calls:
            if call["name"] not in ([named] if named else offered):
                yield f"it called {call['name']!r}, which tool_choice does not allow"
            yield from json_flaws(call["arguments"], offered.get(call["name"]) or {})
    kind = find(body, "response_format.type")
    is_strict = kind == "json_schema" and find(body, "response_format.json_schema.strict") is not False
    if (is_strict or kind == "json_object") and not (calls or body.get("echo") or body.get("ignore_eos")):
        yield from json_flaws(text, find(body, "response_format.json_schema.schema") or {})


def bias_flaws(body: dict[str, Any], choice: dict[str, Any]) -> Iterator[str]:
    """A bias of 100 outweighs any logit, unless another field overrules it."""
    bias, tokens, letters = body.get("logit_bias"), choice["tokens"], "".join(choice["text"].split())
    is_penalized = body.get("repetition_penalty", 1) != 1 or body.get("repeat_penalty", 1) != 1
    if not isinstance(bias, dict) or choice["reasoning"] or is_penalized or any(map(body.get, OVERRULE_A_BIAS)):
        return
    yield from (f"it has the token {each}, which logit_bias bans" for each in tokens if bias.get(str(each), 0) <= -100)
    repeats = len(set(tokens)) == 1 if tokens else letters in (letters + letters)[1:-1]
    is_long = len(tokens) > 1 or len(choice["text"].split()) > 2
    if len(bias) == 1 and max(bias.values()) >= 100 and is_long and not (repeats or body.get("echo")):
        yield f"it has other tokens than the one that logit_bias forces: {choice['text']!r}"


def json_flaws(text: str, schema: Any) -> Iterator[str]:
    try:
        if not fits(json.loads(text), schema, schema):
            yield f"it breaks its schema: {text!r}"
    except ValueError:
        yield f"it is not JSON: {text!r}"


def fits(value: Any, schema: Any, root: Any) -> bool:
    """By the common keywords of JSON Schema. Any other counts as met."""
    if not isinstance(schema, dict):
        return schema is not False
    kinds = schema.get("type", [*TYPES])
    kind = int if isinstance(value, float) and value.is_integer() else type(value)
    target = find(root, schema["$ref"][2:].replace("/", ".")) if schema.get("$ref", "").startswith("#/") else None
    met = [
        any(kind in TYPES.get(each, [kind]) for each in (kinds if isinstance(kinds, list) else [kinds])),
        value in schema.get("enum", [value]) and value == schema.get("const", value),
        all(fits(value, each, root) for each in (target, *schema.get("allOf", ()))),
        any(fits(value, each, root) for each in schema.get("anyOf") or schema.get("oneOf") or [True]),
    ]
    if isinstance(value, dict):
        rest = None if "patternProperties" in schema else schema.get("additionalProperties")
        met += [fits(each, schema.get("properties", {}).get(name, rest), root) for name, each in value.items()]
        met += [name in value for name in schema.get("required", ())]
    elif isinstance(value, list):
        met += [fits(each, schema.get("items"), root) for each in value[len(schema.get("prefixItems", ())) :]]
        met.append(schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", math.inf))
    elif isinstance(value, str):
        met.append(schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", math.inf))
        met.append(re.search(schema.get("pattern", ""), value) is not None)
    elif kind in (int, float):
        met.append(schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf))
    return all(met)


def has_problem(reply: Reply, problem: str) -> bool | None:
    """Whether it has the recorded `problem`, of a kind that breaks no rule of the API. None for any other kind."""
    choice = reply.choice()
    found = {
        "it is empty|with no answer": not (choice["text"].strip() or choice["calls"]),
        "raise maxTokens": ending(choice) == "length",
        "^it called no tool$": not choice["calls"],
        "is garbage": loops(choice["text"] + choice["reasoning"]),
    }
    return next((applies for words, applies in found.items() if re.search(words, problem)), None)


def loops(text: str) -> bool:
    return bool(re.search(r"(\S.{0,15}?)\1{7}", text, re.DOTALL))


def is_garbled(text: str, sound: str) -> bool:
    """A weak model may fall into a loop by rounding, but into one of words."""
    return any(map(str.isalnum, sound)) and not any(map(str.isalnum, text)) and loops(text)


def trimmed(text: str) -> str:
    return text.rstrip("\ufffd").strip()


def broken_relation(relation: dict[str, Any], reply: Reply, sources: list[Reply]) -> Iterator[str]:
    """Without `exact`, two generations may part by rounding."""
    name, exact, body = relation["name"], relation.get("exact", True), json.loads(reply.request["body"])
    if name == "equalsItsItems":
        yield from unlike_its_items(reply, sources, exact)
        return
    own, other, source = reply.choice(), sources[0].choice(), sources[0]
    text, expected, is_plain = trimmed(own["text"]), trimmed(other["text"]), not (other["reasoning"] or other["calls"])
    if name == "readsMore":
        if reply.usage["prompt_tokens"] <= source.usage["prompt_tokens"]:
            yield f"it counts no more prompt tokens than without {relation['part']}, so that is dropped"
        return
    if name == "saysTheSame":
        if reply.embeddings and closeness(source.embeddings[0], reply.embeddings[0]) < (1 - 1e-12 if exact else 0.99):
            yield f"its embedding is not that of the request {relation['how']}"
        if relation["echoes"] not in own["text"]:
            yield "its text does not echo the prompt"
        text = trimmed(own["text"].partition(relation["echoes"])[2]) if relation["echoes"] else text
    elif not is_plain:
        return
    elif name == "endsAtTheStop":
        places = sorted(other["text"].index(each) for each in stops_of(body) if each in other["text"])
        cuts = [trimmed(other["text"][:at]) for at in places]
        if text in cuts and (reply.count or math.inf) < limit_of(body) and ending(own) != "stop":
            yield f"it ended at a stop string, and its finish reason is {own['finish']!r}"
        expected = text if text in cuts else (cuts or [expected])[0]
        # Rounding may end a text sooner or later, but not by just the beginning of a stop string.
        shorter, longer = sorted((text, expected), key=len)
        rest = longer[len(shorter) :].strip()
        exact = exact or (longer.startswith(shorter) and any(each.strip().startswith(rest) for each in stops_of(body)))
    elif name == "endsAtTheLimit":
        if expected and not text and limit_of(body) >= 8:
            yield f"it has no text at a limit of {limit_of(body)}, and has some at a higher one"
        expected = expected[: len(text)]
        if reply.count not in (None, limit_of(body)) if ending(own) == "length" else exact:
            yield f"it has {reply.count} tokens at a limit of {limit_of(body)}, and finished with {own['finish']!r}"
    if text != expected and (exact or is_garbled(text, expected)):
        yield f"its text is {text!r}, and {expected!r} follows from the other request"


def unlike_its_items(reply: Reply, sources: list[Reply], exact: bool) -> Iterator[str]:
    texts = [] if reply.embeddings else [trimmed(each.choice()["text"]) for each in sources]
    items = [trimmed(reply.choice(at)["text"]) for at in range(len(texts))]
    for at, source in enumerate(sources):
        if not reply.embeddings:
            own = items[at]
            if own != texts[at] and (exact or sorted(items) == sorted(texts) or is_garbled(own, texts[at])):
                yield f"its item {at} is {own!r}, and {texts[at]!r} singly"
        elif (old := source.embeddings[0]) != (new := reply.embeddings[at]) and (exact or closeness(old, new) < 0.99):
            yield f"its item {at} has a cosine of {closeness(old, new):.4f} with the same input sent singly"
