"""What the body of a request to an OpenAI-compatible server may hold, and which route takes it."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from parity_runner.base.errors import BadInput
from parity_runner.loader.conversations import is_content
from parity_runner.loader.records import normalized, quoted
from parity_runner.request_kinds.api import INPUT_FIELDS, ROUTE_PATHS, Route

_MAX_DEPTH = 64
_SURROGATE = re.compile("[\ud800-\udfff]")

_TEXT, _WHOLE, _NUMBER, _FLAG = "text", "a whole number", "a number", "true or false"
_LIST, _OBJECT, _ANY = "a list", "an object", "anything"
_TYPES: dict[str, tuple[type, ...]] = {
    _TEXT: (str,),
    _WHOLE: (int,),
    _NUMBER: (int, float),
    _FLAG: (bool,),
    _LIST: (list,),
    _OBJECT: (dict,),
}
_FIELDS = {
    **dict.fromkeys(("model", "suffix", "encoding_format", "reasoning_effort", "cache_salt"), _TEXT),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "min_tokens", "n", "best_of", "seed", "top_k"), _WHOLE),
    **dict.fromkeys(("top_logprobs", "dimensions"), _WHOLE),
    **dict.fromkeys(("temperature", "top_p", "min_p", "frequency_penalty", "presence_penalty"), _NUMBER),
    "repetition_penalty": _NUMBER,
    **dict.fromkeys(("stream", "echo", "ignore_eos", "parallel_tool_calls"), _FLAG),
    **dict.fromkeys(("tools", "stop_token_ids"), _LIST),
    **dict.fromkeys(("response_format", "logit_bias", "stream_options", "chat_template_kwargs"), _OBJECT),
    **dict.fromkeys(("structured_outputs", "extra_body"), _OBJECT),
    **dict.fromkeys(("stop", "tool_choice", "logprobs"), _ANY),
}
SETTINGS = {normalized(name): name for name in _FIELDS} | {
    "maxnewtokens": "max_tokens",
    "maxoutputtokens": "max_tokens",
}
"""The fields of a body that a column may set, by the column's normalized name."""


def route_of_url(url: Any, name: str, where: str) -> Route:
    # The host and the query may hold credentials, so they are not shown.
    path = re.sub(r"^(POST\s+)?(\w+://[^/]*)?|[?#\s].*", "", str(url).strip(), flags=re.DOTALL).rstrip("/")
    # Chat comes first, since its path ends like that of completions.
    for route, whole in ROUTE_PATHS.items():
        if f"/{path}".endswith(whole.removeprefix("/v1")):
            return route
    raise BadInput(
        f"{where}: {quoted([name])} is {quoted([path or '/'])}, which cannot be tested; keep only the requests to "
        "/v1/chat/completions, /v1/completions and /v1/embeddings"
    )


def route_of_body(body: Mapping[str, Any], where: str) -> Route:
    route = next((route for route, field in INPUT_FIELDS.items() if body.get(field) is not None), None)
    if route is None:
        raise BadInput(f'{where}: its body has no "messages", "prompt" or "input"; add one, or remove the row')
    if route == "embeddings" and (other := {"instructions", "max_output_tokens", "tools", "temperature"} & {*body}):
        raise BadInput(
            f'{where}: has "input" with {quoted(sorted(other))}, like a request to /v1/responses, which cannot be '
            'tested; write it with "messages", or remove the row'
        )
    return route


def from_json_text(value: Any, name: str, where: str) -> Any:
    """A cell, or a log's field, can hold a list or an object only as text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        cause = "it is nested too deeply, or a number has too many digits"
    raise BadInput(f"{where}: {quoted([name])} is not valid JSON ({cause}); write it as JSON, whole")


def setting(field: str, value: Any, where: str) -> Any:
    """A column's value in the type that the field has in a body."""
    kind = _FIELDS[field]
    if isinstance(value, str) and kind != _TEXT:
        text = value.strip()
        if text.lower() in ("true", "false") and field != "stop":
            value = text.lower() == "true"
        elif kind in (_LIST, _OBJECT) or re.match(r'\[\s*["\]]|\{\s*"', text):
            value = from_json_text(value, field, where)
        elif field != "stop" and re.fullmatch(r"[-+]?([0-9]{1,19}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
            value = int(text) if text.lstrip("+-").isdigit() else float(text)
    # pandas writes a column with gaps as floats.
    is_whole = (kind == _WHOLE or field == "logprobs") and isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


def is_token_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is int and each >= 0 for each in value)


def check_body(route: Route, body: Mapping[str, Any], where: str) -> None:
    """Only what no server takes is refused. Ranges, and fields of an engine's own, are the server's to judge."""
    content = body.get(field := INPUT_FIELDS[route])
    if content in (None, "", []):
        raise BadInput(f'{where}: a {route} request needs "{field}", and it has none; add it, or remove the row')
    if route == "chat":
        _check_messages(content, where)
    elif not _is_input(content) and not (isinstance(content, list) and all(map(_is_input, content))):
        raise BadInput(f'{where}: "{field}" is not text, token IDs or a list of either; fix it, or remove the row')
    for name, value in body.items():
        kind = _FIELDS.get(name, _ANY)
        is_whole_float = kind == _WHOLE and isinstance(value, float) and value.is_integer()
        if value is not None and kind != _ANY and type(value) not in _TYPES[kind] and not is_whole_float:
            raise BadInput(f'{where}: "{name}" is not {kind}; fix it, or remove it')
    stop = body.get("stop")
    if stop is not None and not all(isinstance(each, str) for each in (stop if isinstance(stop, list) else [stop])):
        raise BadInput(f'{where}: "stop" is not text or a list of texts; fix it, or remove it')


def _is_input(value: Any) -> bool:
    return isinstance(value, str) or is_token_ids(value)


def _check_messages(messages: Any, where: str) -> None:
    example = '{"role": "user", "content": "Hello"}'
    if not isinstance(messages, list):
        raise BadInput(f'{where}: "messages" is not a list; write it like [{example}]')
    for number, message in enumerate(messages, 1):
        if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
            raise BadInput(f'{where}: message {number} has no "role"; write it like {example}')
        content = message.get("content")
        if not is_content(content) and not (content is None and message["role"] not in ("user", "system")):
            raise BadInput(f'{where}: message {number} has no "content" of text or parts; write it like {example}')


def check_sendable(value: Any, name: str, where: str, depth: int = 0) -> None:
    """Python's parser takes more than JSON on the wire, or in a bundle, can hold."""
    fault: str | bool | None = None
    if isinstance(value, str):
        fault = _SURROGATE.search(value) and "half of a surrogate pair, which is no character"
    elif isinstance(value, float):
        fault = not math.isfinite(value) and "NaN or an infinite number, which JSON cannot carry"
    elif isinstance(value, int):
        fault = not -(1 << 63) <= value < 1 << 64 and "a number of more than 64 bits"
    elif depth > _MAX_DEPTH:
        fault = f"lists or objects nested more than {_MAX_DEPTH} deep"
    elif value:
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            check_sendable(each, name, where, depth + 1)
    if fault:
        raise BadInput(f"{where}: {quoted([name])} holds {fault}; fix it, or remove the row")
