"""Reads traffic as people have it: batch files, logs of requests, lists of prompts, conversations and traces.

docs/reference/traffic-files.md has the formats. A row of the result is one of these, and may have `at`, in seconds:

    {"line": 3, "route": "chat", "body": {...}}, with "turns": [[message, ...], ...] if a conversation goes on
    {"line": 3, "inputTokens": 600, "outputTokens": 4}, with "blocks": [0, 1] if the trace names its prefixes
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import counted
from parity_runner.loader import bodies
from parity_runner.loader.arrivals import TIME_NAMES, Time, read_time, seconds
from parity_runner.loader.conversations import Message, read_conversation
from parity_runner.loader.records import (
    Cells,
    JsonRecords,
    cells_of,
    format_of,
    is_blank,
    limited,
    looks_like_json,
    normalized,
    quoted,
    text_lines,
    text_of,
)
from parity_runner.loader.tables import find_table
from parity_runner.model.datasets import TRACE_BLOCK_TOKENS, Dataset, Row
from parity_runner.request_kinds.api import INPUT_FIELDS, Route

_MAX_TOKENS = 1 << 24
_MAX_WRAPPERS = 4

# Names are normalized, and the first that a row has wins.
_WRAPPERS = ("body", "requestbody", "request", "proxyserverrequest", "requestjson", "payload", "req", "json", "kwargs")
_URLS = ("url", "path", "endpoint", "route", "uri", "requesturl", "requestpath", "requesturi")
_CONVERSATIONS = ("conversations", "conversation", "turns")
_TOKEN_IDS = ("tokenids", "prompttokenids", "inputids")
_PROMPTS = ("prompt", "question", "instruction", "text", "textinput", "query", "input", *_TOKEN_IDS)
_SYSTEM = ("system", "systemprompt")
_INPUT_LENGTHS = (
    *("inputlength", "contexttokens", "requesttokens", "inputtokens", "prompttokens", "numprefilltokens"),
    *("inputlen", "promptlen"),
)
_OUTPUT_LENGTHS = (
    *("outputlength", "generatedtokens", "responsetokens", "outputtokens", "completiontokens", "numdecodetokens"),
    "outputlen",
)
_CONTENTS = {*_WRAPPERS, "messages", *_CONVERSATIONS, *_PROMPTS, *_INPUT_LENGTHS}
_TIME_RANKS = {name: rank for rank, name in enumerate(TIME_NAMES)}
_TRACE_UNITS = {"inputlength": "milliseconds", "requesttokens": "seconds", "numprefilltokens": "seconds"}
"""Of the times in the traces of Mooncake, BurstGPT and Vidur."""

_LABELS = {
    *("id", "customid", "requestid", "questionid", "promptid", "conversationid", "sessionid", "traceid", "uid"),
    *("index", "idx", "category", "subject", "source", "dataset", "split", "tags", "label", "language"),
}
_OUTCOMES = {
    *("response", "responsebody", "choices", "completion", "output", "answer", "reference", "usage", "error"),
    *("status", "statuscode", "latency", "latencyms", "duration", "durationms", "elapsedtime", "endtime", "cost"),
    *("responsetime", "responsecost", "spend", "totaltokens", "finishreason", *_INPUT_LENGTHS, *_OUTPUT_LENGTHS),
}
_TRANSPORT = {"method", "headers", "apikey", "authorization", "apibase", "ip", "clientip", "level", "logger", "host"}
_BESIDE_A_BODY = {*_LABELS, *_OUTCOMES, *_TRANSPORT, *_URLS, *TIME_NAMES}

_NOTES = {
    "empty": "skipped, for having no turn of the user: {conversations}",
    "replies": (
        "the recorded replies and tool turns of {conversations} are not sent, since the server's own replies go "
        'between the turns; to send a history as it is, write it as "messages"'
    ),
    "zero": "a length of 0 is taken as 1 in {rows}; remove such rows if they stand for failed requests",
    "blocks": (
        f'"hash_ids" does not have one ID for every {TRACE_BLOCK_TOKENS} tokens of input in {{rows}}; each is still '
        f"taken as {TRACE_BLOCK_TOKENS} tokens, so convert a trace that has another block size"
    ),
    "completions": (
        'taken as requests to /v1/completions, with no chat template: {rows} with "prompt" and no URL; '
        'for chat, name the field "question"'
    ),
    "embeddings": (
        'taken as requests to /v1/embeddings: {rows} with "input" and no URL; for chat, name the field "question"'
    ),
}


def parse_traffic(data: bytes, source: str) -> Dataset:
    reader = _Reader(source)
    rows = reader.rows(text_of(data, source))
    warnings = list(dict.fromkeys(reader.warnings))
    return Dataset(source=source, sha256=hashlib.sha256(data).hexdigest(), rows=rows, warnings=warnings)


def _is_record(names: Sequence[str]) -> bool:
    return not _CONTENTS.isdisjoint(map(normalized, names))


class _Fields:
    """A record's fields by their normalized names. What has not been taken from it in the end is not sent."""

    def __init__(self, cells: Cells, where: str, path: str = "") -> None:
        self.where, self.path = where, path
        self.left: dict[str, tuple[str, Any]] = {}
        for name, value in cells:
            key = normalized(name)
            if key in self.left and not is_blank(value) and not is_blank(self.left[key][1]):
                if key in _CONTENTS or key in bodies.SETTINGS or key in _SYSTEM:
                    raise BadInput(f"{where}: has {quoted([name])} twice; keep one")
                key = f"{key}/{len(self.left)}"
            if key not in self.left or not is_blank(value):
                self.left[key] = name, value

    def first(self, keys: Iterable[str]) -> str | None:
        return next((key for key in keys if key in self.left and not is_blank(self.left[key][1])), None)

    def take(self, keys: Iterable[str]) -> tuple[str, Any] | None:
        return self.left.pop(key) if (key := self.first(keys)) else None

    def unsent(self) -> Iterator[tuple[str, str]]:
        return ((self.path + name, normalized(name)) for name, value in self.left.values() if not is_blank(value))


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.warnings: list[str] = []
        self._is_table = False
        self._line = 0
        self._unsent: dict[str, str] = {}
        self._notes: Counter[str] = Counter()
        self._first_noted: dict[str, int] = {}
        self._trace_unit: str | None = None

    def rows(self, text: str) -> list[Row]:
        rows: list[Row] = []
        times: list[Time | None] = []
        for line, record in limited(self._records(text), self.source):
            self._line, where = line, f"{self.source}:{line}"
            layers = self._unwrapped(_Fields(self._cells(record, where), where))
            time = self._time(layers)
            row = self._row(layers)
            for layer in layers:
                self._unsent.update(layer.unsent())
            if row is None:
                self._note("empty")
                continue
            if rows and ("body" in row) != ("body" in rows[0]):
                raise BadInput(
                    f"{where}: of this row and line {rows[0]['line']}, one is a request and the other gives only "
                    "lengths; put traces and requests in files of their own"
                )
            rows.append({"line": self._line} | row)
            times.append(time)
        if not rows:
            raise BadInput(f"{self.source}:{self._first_noted['empty']}: no conversation has a user's turn; add some")
        self._add_times(rows, times)
        self._add_warnings(is_trace="body" not in rows[0])
        return rows

    def _records(self, text: str) -> Iterable[tuple[int, Any]]:
        form = format_of(text, self.source)
        if form == "json" or looks_like_json(text):
            return JsonRecords(text, self.source, _is_record, self.warnings.append)
        if form == "text":
            return text_lines(text)
        self._is_table = True
        if table := find_table(text, self.source, _is_record):
            return table.rows(self.warnings.append)
        raise BadInput(
            f"{self.source}:1: no row is a header with prompt, question, text, messages, body, conversations, turns "
            "or a trace's input_length; add one"
        )

    def _cells(self, record: Any, where: str) -> Cells:
        if self._is_table:
            return list(record)
        if isinstance(record, dict):
            return cells_of(record)
        if isinstance(record, str | list):
            return [("text", record)]
        raise BadInput(f"{where}: is not an object or a prompt; write each row as a JSON object")

    def _note(self, note: str) -> None:
        self._notes[note] += 1
        self._first_noted.setdefault(note, self._line)

    def _unwrapped(self, fields: _Fields) -> list[_Fields]:
        """The record, and within it each object down to the body."""
        layers = [fields]
        while len(layers) <= _MAX_WRAPPERS:
            outer = layers[-1]
            keys = [key for key in _WRAPPERS if key in outer.left and _holds_object(outer.left[key][1])]
            # A body may have a field of such a name. In a log, the wrapper has more than the messages beside it.
            if not keys or (len(layers) > 1 and outer.first(INPUT_FIELDS.values())):
                break
            name, value = outer.left[keys[0]]
            cells = cells_of(bodies.from_json_text(value, name, outer.where))
            inner = _Fields(cells, outer.where, f"{outer.path}{name}.")
            if not _is_record(list(inner.left)) and outer.first(_CONTENTS - {*_WRAPPERS}):
                break
            del outer.left[keys[0]]
            layers.append(inner)
        return layers

    def _time(self, layers: list[_Fields]) -> Time | None:
        for layer in layers:
            if found := layer.take(sorted(layer.left.keys() & TIME_NAMES.keys(), key=_TIME_RANKS.__getitem__)):
                return read_time(found[1], found[0], self._line, layer.where)
        return None

    def _route(self, layers: list[_Fields]) -> Route | None:
        route, fields = None, layers[-1]
        for layer in layers:
            if (key := layer.first(["method"])) and str(layer.left[key][1]).upper() == "POST":
                del layer.left[key]
            if route is None and (key := layer.first(_URLS)):
                name, url = layer.left[key]
                # In a list of texts, a URL is where the text came from.
                if len(layers) > 1 or fields.first(INPUT_FIELDS.values()) or re.search(r"^/|/v1/", str(url)):
                    route = bodies.route_of_url(url, name, layer.where)
                    del layer.left[key]
        return route

    def _row(self, layers: list[_Fields]) -> Row | None:
        """None for a conversation with nothing to send."""
        fields, route = layers[-1], self._route(layers)
        turns: list[list[Message]] = []
        if key := self._conversation_key(fields):
            if not (turns := self._turns(fields, key)):
                return None
            route, body = "chat", self._composed(fields, turns.pop(0))
        elif fields.first(["modelparameters", "calltype"]) and fields.first(["messages"]):
            route, body = self._from_litellm(fields)
        elif len(layers) > 1 or (not self._is_table and self._is_body(fields, route)):
            body = self._body(fields, is_bare=len(layers) == 1)
            route = route or bodies.route_of_body(body, fields.where)
        elif found := fields.take(["messages"]):
            route, body = (
                route or "chat",
                self._composed(fields, bodies.from_json_text(found[1], found[0], fields.where)),
            )
        elif fields.first(_PROMPTS):
            route, body = self._from_prompt(fields, route)
        else:
            return self._trace(fields)
        for name, value in (*body.items(), ("turns", turns)):
            bodies.check_sendable([name, value], name, fields.where)
        bodies.check_body(route, body, fields.where)
        return {"route": route, "body": body} | ({"turns": turns} if turns else {})

    def _conversation_key(self, fields: _Fields) -> str | None:
        match fields.left.get("messages"):
            case (_, [{"from": _}, *_]):
                return "messages"
            case (_, messages) if not is_blank(messages):
                return None
        # Hugging Face's copy of MT-Bench calls the turns "prompt".
        if fields.first(["promptid"]) and isinstance(fields.left.get("prompt", ("", ""))[1], list):
            return "prompt"
        keys = [key for key in _CONVERSATIONS if key in fields.left]
        if fields.first([*_PROMPTS, *_INPUT_LENGTHS]):
            # Beside a prompt, such a column may hold a conversation's ID or a count of turns.
            return fields.first(key for key in keys if str(fields.left[key][1]).lstrip().startswith("["))
        return fields.first(keys) or next(iter(keys), None)

    def _turns(self, fields: _Fields, key: str) -> list[list[Message]]:
        name, value = fields.left.pop(key)
        recorded = [] if is_blank(value) else bodies.from_json_text(value, name, fields.where)
        conversation = read_conversation(recorded, name, fields.where, lambda path: self._unsent.update({path: ""}))
        if conversation.turns and conversation.left_out:
            self._note("replies")
        return conversation.turns

    def _is_body(self, fields: _Fields, route: Route | None) -> bool:
        """Whether an object with no wrapper is a request's body, or else a prompt with some settings."""
        exact = {name: value for name, value in fields.left.values() if value is not None}
        if "messages" in exact:
            return not isinstance(exact["messages"], str) and not fields.first(_SYSTEM)
        if route:
            return INPUT_FIELDS[route] in exact
        if fields.first([*_SYSTEM, *(key for key in _PROMPTS if key not in ("prompt", "input"))]):
            return False
        if "prompt" in exact:
            guess = "completions"
            is_body = bool({"model", "echo", "suffix", "best_of"} & {*exact}) and not fields.first(["tools"])
        else:
            guess = "embeddings"
            is_dataset = fields.first(["output", "answer", "target", "maxtokens"]) and "model" not in exact
            is_body = "input" in exact and not is_dataset
        if is_body:
            self._note(guess)
        return is_body

    def _body(self, fields: _Fields, *, is_bare: bool) -> dict[str, Any]:
        """With no wrapper, a log's own fields stand among those of the body."""
        keys = [key for key in fields.left if not (is_bare and key.partition("/")[0] in _BESIDE_A_BODY)]
        return dict(fields.left.pop(key) for key in keys)

    def _from_litellm(self, fields: _Fields) -> tuple[Route, dict[str, Any]]:
        """Its standard log has the input under "messages", whatever the route, and the settings in an object."""
        name, content = fields.left.pop("messages")
        call = str((fields.take(["calltype"]) or ("", "completion"))[1])
        routes: dict[str, Route] = {"completion": "chat", "text_completion": "completions", "embedding": "embeddings"}
        if (route := routes.get(call.removeprefix("a"))) is None:
            raise BadInput(
                f'{fields.where}: "call_type" is {quoted([call])}, which cannot be tested; keep only the chat, '
                "completion and embedding calls"
            )
        if route == "chat":
            content = bodies.from_json_text(content, name, fields.where)
        elif isinstance(content, list) and len(content) == 1 and isinstance(content[0], dict):
            content = content[0].get("content")
        name, value = fields.take(["modelparameters"]) or ("", {})
        if not isinstance(parameters := bodies.from_json_text(value, name, fields.where), dict):
            raise BadInput(f"{fields.where}: {quoted([name])} is not an object; fix it, or remove it")
        body = self._settings(fields) | parameters
        return route, _with_extras(body, fields.where) | {INPUT_FIELDS[route]: content}

    def _from_prompt(self, fields: _Fields, route: Route | None) -> tuple[Route, dict[str, Any]]:
        # A blank prompt is not replaced by a column with one of the later names, which holds something else.
        key = next(key for key in _PROMPTS if key in fields.left and fields.left[key][1] is not None)
        if is_blank(fields.left[key][1]) and not fields.first(_TOKEN_IDS):
            raise BadInput(f"{fields.where}: {quoted([fields.left[key][0]])} is empty; fill it in, or remove the row")
        name, prompt = fields.left.pop(key := fields.first([key, *_TOKEN_IDS]) or key)
        if key in _TOKEN_IDS:
            prompt = _whole_numbers(prompt, name, fields.where)
        elif type(prompt) in (int, float):
            prompt = str(prompt)
        if key == "instruction" and isinstance(prompt, str) and (more := fields.take(["input", "context"])):
            prompt = f"{prompt}\n\n{more[1]}"
        is_messages = isinstance(prompt, list) and any(isinstance(each, dict) for each in prompt)
        route = route or ("completions" if isinstance(prompt, list) and not is_messages else "chat")
        if route != "chat":
            return route, self._settings(fields) | {INPUT_FIELDS[route]: prompt}
        if not (is_messages or isinstance(prompt, str)):
            raise BadInput(f"{fields.where}: {quoted([name])} is not text; write the prompt as text")
        return route, self._composed(fields, prompt if is_messages else [{"role": "user", "content": prompt}])

    def _composed(self, fields: _Fields, messages: Any) -> dict[str, Any]:
        """A chat body, of messages and the columns beside them."""
        match messages:
            case [{"role": "system"}, *_]:
                pass
            case [_, *_] if system := fields.take(_SYSTEM):
                messages = [{"role": "system", "content": system[1]}, *messages]
        return self._settings(fields) | {"messages": messages}

    def _settings(self, fields: _Fields) -> dict[str, Any]:
        body: dict[str, Any] = {}
        for key in [key for key in fields.left if key in bodies.SETTINGS]:
            field, value = bodies.SETTINGS[key], fields.left[key][1]
            # A line break is a common stop string.
            is_given = not is_blank(value) or (field == "stop" and isinstance(value, str) and "\n" in value)
            if is_given and field not in body:
                del fields.left[key]
                if (value := bodies.setting(field, value, fields.where)) not in ([], {}):
                    body[field] = value
        if isinstance(tools := body.get("tools"), list):
            # Datasets list the functions alone.
            body["tools"] = [
                {"type": "function", "function": each} if isinstance(each, dict) and "type" not in each else each
                for each in tools
            ]
        return _with_extras(body, fields.where)

    def _trace(self, fields: _Fields) -> Row:
        if not (key := fields.first(_INPUT_LENGTHS)):
            if empty := [name for key, (name, _) in fields.left.items() if key in _CONTENTS]:
                raise BadInput(f"{fields.where}: {quoted(empty[:1])} is empty or no request; fix it, or remove the row")
            raise BadInput(
                f'{fields.where}: has no "messages", "prompt", "body", "conversations", "turns" or "input_length"; '
                "add one, or remove the row"
            )
        self._trace_unit = _TRACE_UNITS.get(key)
        given = fields.left.pop(key)
        if not (wanted := fields.take(_OUTPUT_LENGTHS)):
            raise BadInput(f'{fields.where}: has {quoted([given[0]])} and no length of output; add "output_length"')
        lengths = [_length(value, name, fields.where) for name, value in (given, wanted)]
        if 0 in lengths:
            self._note("zero")
        row: Row = {"inputTokens": lengths[0] or 1, "outputTokens": lengths[1] or 1}
        if (found := fields.take(["hashids"])) and (blocks := _whole_numbers(found[1], found[0], fields.where)):
            row["blocks"] = blocks
            if abs(len(blocks) - lengths[0] / TRACE_BLOCK_TOKENS) >= 1:
                self._note("blocks")
        return row

    def _add_times(self, rows: list[Row], times: list[Time | None]) -> None:
        known = [time for time in times if time]
        if len(known) == len(rows):
            for row, at in zip(rows, seconds(known, self._trace_unit, self.source, self.warnings.append), strict=True):
                row["at"] = at
        elif known:
            self.warnings.append(
                f"{self.source}:{rows[times.index(None)]['line']}: has no {quoted([known[0].column])}, so no row's "
                "time is used; give every row one"
            )

    def _add_warnings(self, *, is_trace: bool) -> None:
        for note, count in self._notes.items():
            words = _NOTES[note].format(rows=counted(count, "row"), conversations=counted(count, "conversation"))
            self.warnings.append(f"{self.source}:{self._first_noted[note]}: {words}")
        groups: dict[str, list[str]] = {}
        for name, key in self._unsent.items():
            groups.setdefault(_advice(key, is_trace=is_trace), []).append(name)
        for advice, names in groups.items():
            self.warnings.append(f"{self.source}: {quoted(names)} {'is' if len(names) == 1 else 'are'} {advice}")


def _advice(key: str, *, is_trace: bool) -> str:
    if key in _LABELS:
        return "not sent; results name a row by its line"
    if key in _OUTCOMES:
        return "not sent, and not compared; a reply is compared with the server's own reply to the lone request"
    if key in _TRANSPORT or key in _URLS or key in TIME_NAMES:
        return "not sent; the server's address and headers come from the spec, and a row has one time"
    if is_trace:
        return "not sent; a trace gives only times, lengths and shared prefixes"
    return 'not sent; write what the server needs into the prompt, or into a "body"'


def _holds_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))


def _with_extras(body: dict[str, Any], where: str) -> dict[str, Any]:
    """OpenAI's client sends the fields of "extra_body" beside the others."""
    if not isinstance(extras := body.pop("extra_body", None) or {}, dict):
        raise BadInput(f'{where}: "extra_body" is not an object; fix it, or remove it')
    return body | extras


def _length(value: Any, name: str, where: str) -> int:
    text = str(value).strip()
    if re.fullmatch(r"[0-9]{1,3}([,\s][0-9]{3})+", text):
        text = re.sub(r"\D", "", text)
    # pandas writes a column with gaps as floats. "1.000" could be one or a thousand.
    is_number = re.fullmatch(r"[0-9]+(\.0{1,2}|(\.[0-9]+)?[eE]\+?[0-9]+)?", text)
    if not (is_number and float(text).is_integer() and float(text) <= _MAX_TOKENS):
        raise BadInput(f"{where}: {quoted([name])} is not a whole number from 0 to {_MAX_TOKENS}; write one, like 1200")
    return int(float(text))


def _whole_numbers(value: Any, name: str, where: str) -> list[int]:
    items = value.strip().strip("[]").replace(",", " ").split() if isinstance(value, str) else value
    found = [re.fullmatch(r"([0-9]{1,20})(\.0)?", str(each)) for each in items] if isinstance(items, list) else [None]
    if not all(found):
        raise BadInput(f"{where}: {quoted([name])} is not a list of whole numbers; write it like [15, 2041, 7]")
    bodies.check_sendable(numbers := [int(each[1]) for each in found if each], name, where)
    return numbers
