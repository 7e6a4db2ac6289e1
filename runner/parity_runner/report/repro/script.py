"""Sends some requests to an LLM server, first alone and then together, and shows where their outputs diverge.

Written by Fleet Parity. It needs only Python's standard library.
Exit status: 0 not reproduced, 1 reproduced, 2 an error.
"""

from __future__ import annotations

import argparse
import json
import os
import queue
import re
import secrets
import select
import sys
import threading
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

CASE: dict[str, Any] = {}

UNITS = {"tokens": "token", "text": "character", "logprobs": "the log-prob of token", "bytes": "byte"}


class ReplyError(Exception):
    """The server gave nothing that could be compared."""


class Stream:
    """Stands in for standard output or error. It writes every byte, or else notes that it could not."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.lost = False

    def write(self, text: str) -> None:
        try:
            number, rest = self._original.fileno(), text.encode(self._original.encoding, "backslashreplace")
            while rest and not self.lost:
                try:
                    rest = rest[os.write(number, rest) :]
                except BlockingIOError:
                    select.select([], [number], [])
        except (AttributeError, OSError):
            self.lost = True

    def flush(self) -> None:
        """Nothing is held back."""


class ReplyBuffer:
    def __init__(self) -> None:
        self.parts: dict[str, Any] = {"tokens": [], "text": "", "logprobs": [], "bytes": b"", "ending": []}
        self.count: int | None = None
        self.finish: str | None = None
        self.over = False
        self.span: tuple[float, float] | None = None
        """From when to when the server worked on it, which only Ollama tells."""
        self.progress = threading.Condition()

    def add(self, data: bytes) -> None:
        """Add one event, or a whole reply."""
        document, where = json.loads(data), CASE["reply"]
        if document.get("error") is not None or document.get("object") == "error":
            raise ReplyError(f"the server reported an error: {data[:500]!r}")
        tokens, count = find(document, where["tokens"]) or [], find(document, where["token_count"])
        with self.progress:
            if where["may_repeat"] and len(tokens) >= (count or 1):
                self.parts.update(tokens=[], text="", logprobs=[])
            self.parts["tokens"] += tokens
            self.parts["text"] += find(document, where["text"]) or ""
            self.parts["logprobs"] += [
                float(each) for each in find(document, where["logprobs"]) or () if each is not None
            ]
            self.count = self.count if count is None else count
            self.finish = find(document, where["finish"]) or self.finish
            if "eval_duration" in document:
                second, _, part = document["created_at"].rstrip("Z").partition(".")
                end = datetime.fromisoformat(f"{second}+00:00").timestamp() + float(f"0.{part}")
                self.span = (end - (document["eval_duration"] + document.get("prompt_eval_duration", 0)) / 1e9, end)
            self.progress.notify_all()

    @property
    def length(self) -> int:
        return self.count or len(self.parts["tokens"])

    def wait_for(self, tokens: int) -> None:
        with self.progress:
            self.progress.wait_for(lambda: self.over or self.length >= tokens)

    def end(self) -> None:
        with self.progress:
            self.over = True
            self.progress.notify_all()


def find(document: Any, paths: str) -> Any:
    found = (follow(document, path.split(".")) for path in paths.split("|"))
    return next((value for value in found if value is not None), None)


def follow(value: Any, steps: list[str]) -> Any:
    if not steps or value is None:
        return value
    if isinstance(value, dict):
        return follow(value.get(steps[0]), steps[1:])
    if steps[0] == "*":
        return [follow(item, steps[1:]) for item in value]
    return follow(value[int(steps[0])], steps[1:]) if value else None


class Client:
    def __init__(self, url: str, key: str, model: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ReplyError("URL is not an HTTP address; write it like http://localhost:8000")
        if "@" in url:
            raise ReplyError("URL holds credentials; leave them out, and give a key with --api-key-env")
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._connection = partial(kind, parts.netloc, timeout=timeout)
        self._root = parts.path.rstrip("/").removesuffix("/v1")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._model = model

    def connect(self) -> HTTPConnection:
        connection = self._connection()
        connection.connect()
        return connection

    def post(self, connection: HTTPConnection, request: dict[str, Any], salt: str) -> None:
        body = request["body"].replace(CASE["salt"], salt) if CASE["salt"] else request["body"]
        if self._model:
            body = json.dumps({**json.loads(body), "model": self._model})
        headers = {**self._headers, "Content-Type": request["contentType"]}
        connection.request("POST", self._root + request["path"], body.encode(), headers)

    def call(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        with closing(self.connect()) as connection:
            connection.request(method, self._root + path, json.dumps(body) if body else None, self._headers)
            response = connection.getresponse()
            return response.status, response.read()

    def clean_cache(self) -> str:
        """Keeps earlier requests from being served out of the prefix cache. Returns a fresh salt."""
        for retries in range(50, -1, -1) if CASE["reset"] else ():
            status, reply = self._reload() if CASE["reloads"] else self.call("POST", CASE["reset"])
            if b'"success":false' not in reply.replace(b" ", b"") and status == 200:
                break
            if not retries:
                raise ReplyError(f"{CASE['reset']} did not empty the prefix cache (HTTP {status})")
            time.sleep(0.1)
        return secrets.token_hex(16)

    def _reload(self) -> tuple[int, bytes]:
        """Ollama's cache goes only with its model."""
        model = self._model or json.loads(CASE["members"][0]["together"]["body"])["model"]
        status, reply = self.call("POST", CASE["reset"], {"model": model, "keep_alive": 0})
        if status != 200:
            raise ReplyError(f"unloading {model} gave HTTP {status}: {reply[:500]!r}")
        for _ in range(150):
            time.sleep(0.1)
            status, reply = self.call("GET", "/api/ps")
            names = find(json.loads(reply), "models.*.name") if status == 200 else [model]
            if not any(f"/{model}:latest".lower().endswith((f"/{n}", f"/{n}:latest")) for n in map(str.lower, names)):
                return self.call("POST", CASE["reset"], {"model": model})
        raise ReplyError(f"{model} stayed loaded, so its cache is not empty; stop the server's other clients")

    def ask(self, request: dict[str, Any], salt: str, reply: ReplyBuffer | None = None) -> ReplyBuffer:
        connection = self.connect()
        self.post(connection, request, salt)
        return receive(connection, request, reply or ReplyBuffer())


def receive(connection: HTTPConnection, request: dict[str, Any], reply: ReplyBuffer) -> ReplyBuffer:
    with closing(connection):
        response = connection.getresponse()
        if response.status != 200:
            raise ReplyError(f"{request['path']} gave HTTP {response.status}: {response.read(500)!r}")
        if CASE["compare"] == ["bytes"]:
            data = reply.parts["bytes"] = response.read()
            if not data or data.lstrip().startswith(b'{"error"'):
                raise ReplyError(f"{request['path']} gave {data[:500]!r}")
            return reply
        if not request["streamed"]:
            reply.add(response.read())
        for line in response if request["streamed"] else ():
            if line.startswith(b"error:"):
                raise ReplyError(f"the server reported an error: {line[:500]!r}")
            if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                reply.add(line[5:])
            elif CASE["jsonLines"] and line.startswith(b"{"):
                reply.add(line)
    wanted = request["outputTokens"]
    reply.parts["ending"] = [CASE["finishes"].get(str(reply.finish).lower()), reply.count]
    if not reply.parts["ending"][0] or wanted not in (None, reply.length):
        raise ReplyError(
            f"a reply is incomplete: it has {reply.length} tokens, and its finish reason is {reply.finish!r}"
        )
    return reply


def together(client: Client) -> list[ReplyBuffer]:
    """The first `width` requests connect and then go in order. Each later one goes when another has finished."""
    members, shared = CASE["members"], client.clean_cache()
    for request in CASE["fills"]:
        client.ask(request, shared)
    salts = [shared if CASE["sharesSalt"] else secrets.token_hex(16) for _ in members]
    replies = [ReplyBuffer() for _ in members]
    connections = [client.connect() for _ in range(CASE["width"])]
    later = iter(range(CASE["width"], len(members)))
    outcomes: queue.Queue[Exception | None] = queue.Queue()

    def work(slot: int) -> None:
        try:
            if members[slot]["releaseAt"]:
                replies[0].wait_for(members[slot]["releaseAt"])
                client.post(connections[slot], members[slot]["together"], salts[slot])
            receive(connections[slot], members[slot]["together"], replies[slot]).end()
            for following in later:
                client.ask(members[following]["together"], salts[following], replies[following])
            outcomes.put(None)
        except Exception as error:
            outcomes.put(error)

    for slot, connection in enumerate(connections):
        if not members[slot]["releaseAt"]:
            client.post(connection, members[slot]["together"], salts[slot])
    for slot in range(len(connections)):
        threading.Thread(target=work, args=[slot], daemon=True).start()
    for _ in connections:
        if failure := outcomes.get():
            raise failure
    return replies


def divergence(expected: ReplyBuffer, actual: ReplyBuffer, streamed: bool) -> tuple[str, int] | None:
    """The first kind of evidence that differs, and where."""
    # A stream may drop token IDs.
    dropped = streamed and len(actual.parts["tokens"]) != actual.length
    kinds = [kind for kind in UNITS if kind in CASE["compare"] and not (kind == "tokens" and dropped)]
    # Tokens may have no text, so empty text is evidence as long as there is other evidence too.
    required = [kind for kind in kinds if kind != "text"]
    complete = all(expected.parts[kind] and actual.parts[kind] for kind in required)
    if not complete or not (required or expected.parts["text"]):
        raise ReplyError(f"the replies lack {' or '.join(CASE['compare'])}; check that the server is {CASE['engine']}")
    if not kinds:
        raise ReplyError("a stream dropped token IDs, and nothing else is compared")
    for kind in kinds:
        old, new = expected.parts[kind], actual.parts[kind]
        # A stream holds back a last character that is incomplete.
        cut = streamed and kind == "text" and old.endswith("\ufffd") and old.startswith(new)
        # As numbers, 0.0 would equal -0.0.
        if repr(old) != repr(new) and not cut:
            shorter = min(len(old), len(new))
            return kind, next((at for at in range(shorter) if repr(old[at]) != repr(new[at])), shorter)
    remaining = iter(expected.parts["tokens"])
    if dropped and "tokens" in CASE["compare"] and not all(token in remaining for token in actual.parts["tokens"]):
        return "tokens", 0
    endings = zip(expected.parts["ending"], actual.parts["ending"])  # noqa: B905  (for Python 3.9)
    return ("ending", 0) if any(None not in pair and pair[0] != pair[1] for pair in endings) else None


def require_sense(replies: list[ReplyBuffer], prompts: int) -> None:
    """Garbage that repeats exactly is no sign of a fix."""
    limit, stuck = CASE["garbage"]["logprob"], CASE["garbage"]["stuck"]
    # An output may have been cut to one token, which is too short for a run.
    broken = any(re.search(stuck, each.parts["text"] * 4) for each in replies)
    broken |= any(abs(value) >= limit for each in replies for value in each.parts["logprobs"])
    if broken or (prompts > 1 and replies[0].length >= 8 and len({repr(each.parts) for each in replies}) == 1):
        raise ReplyError(
            f"the server answers with garbage, or alike to every prompt: {replies[0].parts['text'][:80]!r}"
        )


def took_turns(replies: list[ReplyBuffer]) -> bool:
    spans = sorted(reply.span for reply in replies if reply.span)
    return len(spans) == len(replies) > 1 and all(spans[at - 1][1] <= spans[at][0] for at in range(1, len(spans)))


def reproduces(client: Client, label: str) -> bool | None:
    """None if the outputs are equal, and no batch formed."""
    checked = {slot: member for slot, member in enumerate(CASE["members"]) if member["alone"]}
    alone = {slot: client.ask(member["alone"], client.clean_cache()) for slot, member in checked.items()}
    replies = together(client)
    for slot, member in checked.items():
        if found := divergence(alone[slot], replies[slot], member["together"]["streamed"]):
            kind, at = found
            where = f"from {UNITS[kind]} {at} on, counted from 0" if kind in UNITS else "in how it ends"
            print(f"{label}: request {slot + 1} differs {where}")
            for part in dict.fromkeys([kind, kind if kind == "bytes" else "text"]):
                shown = slice(at, at + 32) if part == "bytes" else slice(None)
                for setting, reply in (("alone", alone[slot]), (CASE["setting"], replies[slot])):
                    print(f"  {part:8} {setting + ':':9} {reply.parts[part][shown]!r}")
            return True
    if unread := [kind for kind in CASE["compare"] if kind not in UNITS]:
        raise ReplyError(f"this script cannot compare {' or '.join(unread)}; use `parity replay`")
    require_sense([*alone.values()], len({member["alone"]["body"] for member in checked.values()}))
    if CASE["width"] > 1 and took_turns(replies):
        print(f"{label}: no batch formed")
        return None
    print(f"{label}: equal")
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", metavar="URL", help="the server, like http://localhost:8000")
    parser.add_argument("--tries", type=int, default=CASE["tries"], help="at most (default: %(default)s)")
    parser.add_argument("--api-key-env", metavar="NAME", help="the environment variable that holds the server's key")
    parser.add_argument("--model", help="the model to name in requests (default: as recorded)")
    parser.add_argument("--timeout", type=float, default=600, help="seconds of silence (default: %(default)s)")
    options = parser.parse_args()
    key = os.environ.get(options.api_key_env, "").strip() if options.api_key_env else ""
    if options.api_key_env and not (key and key.isascii() and key.isprintable()):
        parser.error("--api-key-env names no variable with a valid key; export one, and give its name")
    if options.tries < 1:
        parser.error("--tries must be at least 1")
    try:
        client = Client(options.url, key, options.model, options.timeout)
        outcomes: list[bool | None] = []
        while len(outcomes) < options.tries and not any(outcomes):
            outcomes.append(reproduces(client, f"try {len(outcomes) + 1}"))
        if set(outcomes) == {None}:
            raise ReplyError("no batch formed, since the server took the requests in turn; raise OLLAMA_NUM_PARALLEL")
        found = any(outcomes)
        print("Reproduced." if found else "Not reproduced.")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 2
    except Exception as error:
        # Python's own status for an exception is 1, which would read as reproduced.
        message = str(error) if isinstance(error, ReplyError) else f"{error!r}; check the URL and the server"
        print("error:", message.replace(key, "[redacted]") if key else message, file=sys.stderr)
        return 2
    return int(found)


if __name__ == "__main__":
    sys.stdout, sys.stderr = output, _ = Stream(sys.stdout), Stream(sys.stderr)
    try:
        sys.exit(main())
    finally:
        if output.lost:
            print("error: standard output could not be written", file=sys.stderr)
            sys.exit(2)
