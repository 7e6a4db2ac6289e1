"""Sends some requests to an LLM server, step by step, and shows whether a fault recurs.

Written by Fleet Parity. It needs only Python's standard library.
Exit status: 0 not reproduced, 1 reproduced, 2 an error.
"""

from __future__ import annotations

import argparse
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from parity_runner.report.repro.script.case import CASE
from parity_runner.report.repro.script.comparing import (
    UNITS,
    divergence,
    evidence,
    is_damage,
    refuse_garbage,
    took_turns,
    whole_replies,
)
from parity_runner.report.repro.script.replies import Reply, ReplyError, recorded
from parity_runner.report.repro.script.rules import broken_relation, flaws, has_problem
from parity_runner.report.repro.script.sending import Client, send_steps

CANNOT_TELL = "this script cannot tell whether these replies have the recorded fault; use `parity replay`"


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


def watched() -> dict[int, dict[str, Any]]:
    return {slot: member for slot, member in enumerate(CASE["steps"][-1]["members"]) if member.get("isWatched")}


def require_replies(replies: list[Reply]) -> None:
    """A server may shed load."""
    for slot, reply in enumerate(replies):
        if reply.error and (reply.status not in (429, 503) or slot in watched()):
            raise reply.error


def differs(client: Client, alone: dict[int, Reply], label: str) -> bool | None:
    """None if the outputs are equal, and no batch formed."""
    # The references of a wide step are taken once.
    wanted = {slot: member["alone"] for slot, member in watched().items() if len(alone) <= 8}

    def take_references() -> None:
        distinct = {request["body"]: request for request in wanted.values()}
        replies = {body: client.ask(request) for body, request in distinct.items()}
        alone.update({slot: replies[request["body"]] for slot, request in wanted.items()})

    if not CASE["referencesLast"]:
        take_references()
        if is_damaged_already(alone, label):
            return True
    require_replies(replies := send_steps(client))
    if CASE["referencesLast"]:
        take_references()
    for slot, reference in alone.items():
        found = divergence(reference, replies[slot])
        if found and (CASE["symptom"] == "differs" or is_beyond_rounding(reference, replies[slot])):
            show(f"{label}: request {slot + 1} differs", found, reference, replies[slot])
            return True
    if unread := [kind for kind in CASE["compare"] if kind not in (*UNITS, "reply")]:
        raise ReplyError(f"this script cannot compare {' or '.join(unread)}; use `parity replay`")
    refuse_garbage([*alone.values()])
    if CASE["steps"][-1]["width"] > 1 and took_turns(replies):
        print(f"{label}: no batch formed")
        return None
    allowance = ", or apart by no more than rounding can explain" if CASE["symptom"] == "damaged" else ""
    print(f"{label}: equal{allowance}")
    return False


def is_as_recorded(reply: Reply) -> bool:
    """Whether it is the very output that was wrong, and not the one that was right."""
    right, wrong = (recorded(side, reply.request) for side in ("reference", "output"))
    if CASE["symptom"] == "damaged" and not reply.embeddings:
        return bool(evidence(right, "text") != evidence(wrong, "text") == evidence(reply, "text"))
    return bool(divergence(right, reply)) and not divergence(reply, wrong)


def is_damaged_already(alone: dict[int, Reply], label: str) -> bool:
    """A server that stays damaged gives a wrong reference too."""
    slot = CASE["recorded"]["member"]
    if not (CASE["lasts"] and is_as_recorded(alone[slot])):
        return False
    right = recorded("reference", alone[slot].request)
    print(f"{label}: request {slot + 1} already has the wrong output that was recorded")
    print(f"  before:   {evidence(right, 'text')!r}\n  now:      {evidence(alone[slot], 'text')!r}")
    return True


def is_beyond_rounding(reference: Reply, reply: Reply) -> bool:
    return is_as_recorded(reply) or is_damage(reference, reply, recorded("reference", reply.request))


def show(heading: str, found: tuple[str, Any, Any], reference: Reply, reply: Reply) -> None:
    print(heading, found[0])
    texts = (evidence(reference, "text"), evidence(reply, "text"))
    pairs = [found[1:]]
    if any(texts) and texts not in pairs:
        pairs.append(texts)
    for old, new in pairs:
        print(f"  {'alone:':9} {old!r}\n  {CASE['setting'] + ':':9} {new!r}")


def is_invalid(client: Client, label: str) -> bool:
    members = watched()
    sources = {slot: [*map(client.ask, member.get("sources", ()))] for slot, member in members.items()}
    require_replies(replies := send_steps(client))
    wrong = recorded("output", members[CASE["recorded"]["member"]]["together"])
    problem = CASE["recorded"]["problem"]
    for slot, member in members.items():
        reply = replies[slot]
        flaw = next(flaws(reply), None)
        if "relation" in member:
            flaw = flaw or next(broken_relation(member["relation"], reply, sources[slot]), None)
        if flaw := flaw or (problem if has_problem(reply, problem) else None):
            print(f"{label}: the reply to request {slot + 1} is invalid: {flaw}")
            return True
    if not (any("relation" in each for each in members.values()) or any(flaws(wrong)) or has_problem(wrong, problem)):
        reply = replies[CASE["recorded"]["member"]]
        if not (CASE["recorded"]["hasMore"] or any(whole_replies(wrong, reply))):
            print(f"{label}: the reply is the invalid one that was recorded: {evidence(reply, 'text')!r}")
            return True
        raise ReplyError(CANNOT_TELL)
    print(f"{label}: valid")
    return False


def fails(client: Client, label: str) -> bool:
    require_health(client)
    replies = send_steps(client)
    for slot, reply in enumerate(replies):
        if reply.error and slot in watched() and reply.status == CASE["recorded"]["status"]:
            if 400 <= (reply.status or 0) < 500 and len(replies) > 1:
                # It was refused only under load, so one that is refused alone shows a wrong model or key.
                client.ask(reply.request)
            print(f"{label}: request {slot + 1} failed: {reply.error}")
            return True
    require_replies(replies)
    if CASE["recorded"]["status"] == 200 and looks_whole(CASE["recorded"]["body"]):
        raise ReplyError(CANNOT_TELL)
    print(f"{label}: answered")
    return False


def looks_whole(body: str | None) -> bool:
    try:
        Reply(watched()[CASE["recorded"]["member"]]["together"]).read((body or "").encode().splitlines(keepends=True))
    except Exception:
        return False
    return True


def crashes(client: Client, label: str) -> bool:
    require_health(client)
    sent: queue.Queue[list[Reply] | Exception] = queue.Queue()

    def send() -> None:
        try:
            sent.put(send_steps(client))
        except Exception as error:
            sent.put(error)

    threading.Thread(target=send, daemon=True).start()
    # The requests of a dead engine may hang, and it may die a moment after they have ended.
    death, is_over = None, False
    while not (death or is_over):
        is_over = not sent.empty()
        time.sleep(0.1)
        death = why_dead(client)
    outcome = [] if death else sent.get()
    errors = [outcome] if isinstance(outcome, Exception) else [each.error for each in outcome]
    # It may have come back by itself.
    if death := death or next((each for each in errors if isinstance(each, ConnectionRefusedError)), None):
        print(f"{label}: the server is gone: {death}")
        return True
    if isinstance(outcome, Exception):
        raise outcome
    require_replies(outcome)
    print(f"{label}: the server lives")
    return False


def why_dead(client: Client) -> Exception | None:
    deadline = time.monotonic() + CASE["unhealthy"]
    while (error := client.health_error()) and not isinstance(error, ConnectionRefusedError):
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    return error


def require_health(client: Client) -> None:
    if error := client.health_error():
        raise error


def checker(client: Client) -> Callable[[str], bool | None]:
    checks = {"invalid": is_invalid, "error": fails, "crash": crashes}
    return partial(checks[CASE["symptom"]], client) if CASE["symptom"] in checks else partial(differs, client, {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", metavar="URL", help="the server, like http://localhost:8000")
    parser.add_argument("--tries", type=int, default=CASE["tries"], help="at most (default: %(default)s)")
    parser.add_argument("--api-key-env", metavar="NAME", help="the environment variable that holds the server's key")
    parser.add_argument("--model", help="the model to name in requests (default: as recorded)")
    parser.add_argument(
        "--timeout", type=float, default=CASE["timeout"], help="seconds of silence (default: %(default)s)"
    )
    options = parser.parse_args()
    key = os.environ.get(options.api_key_env, "").strip() if options.api_key_env else ""
    if options.api_key_env and not (key and key.isascii() and key.isprintable()):
        parser.error("--api-key-env names no variable with a valid key; export one, and give its name")
    if options.tries < 1:
        parser.error("--tries must be at least 1")
    try:
        client = Client(options.url, key, options.model, options.timeout)
        check = checker(client)
        outcomes: list[bool | None] = []
        while len(outcomes) < options.tries and not any(outcomes):
            outcomes.append(check(f"try {len(outcomes) + 1}"))
        # The times that tell are the server's, and a busy one gets a few of them wrong.
        if not any(outcomes) and 2 * outcomes.count(None) > len(outcomes):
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
