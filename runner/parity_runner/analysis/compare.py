"""Holds one output against another. Parity is exact: there is no tolerance here."""

import base64
import hashlib
from collections.abc import Sequence

from pydantic_core import to_json

from parity_runner.model.output import CheckResult, Output

_REPLACEMENT = "\ufffd"
_MAX_CHARACTERS_PER_TOKEN = 16


def lacking(output: Output, compare: Sequence[str], *, streamed: bool, timed: bool) -> list[str]:
    """Streams can drop token IDs, and timed ones carry no log-probs."""
    if not streamed:
        return [kind for kind in compare if not _has(output, kind)]
    owed = {"text": output.text is not None, "logprobs": timed or bool(output.logprobs)}
    return [kind for kind in compare if not owed.get(kind, True)]


def _has(output: Output, kind: str) -> bool:
    if kind == "tokens":
        return len(output.tokens or ()) == output.token_count
    if kind == "logprobs":
        scored = sum(value is not None for value in output.logprobs or ())
        return scored > 0 and scored + output.excused_logprobs >= (output.token_count or 0)
    return _value(output, kind) is not None


def _value(output: Output, kind: str) -> object:
    return output.data_sha256 if kind == "bytes" else getattr(output, kind)


def check(
    reference: Output, output: Output, compare: Sequence[str], *, streamed: bool = False, timed: bool = False
) -> CheckResult:
    compared = [kind for kind in compare if _has(reference, kind) and _has(output, kind)]
    if streamed and timed and "text" in compare:
        compared = [kind for kind in compared if kind == "text"]
    differing = [kind for kind in compared if not _equal(reference, output, kind, streamed)]
    if not differing:
        return CheckResult(tuple(compared), ())
    if differing == ["bytes"]:
        old, new = (base64.b64decode(each.data or "") for each in (reference, output))
        return CheckResult(tuple(compared), tuple(differing), byte=first_difference(old, new))
    token = None
    if _has(reference, "tokens") and _has(output, "tokens"):
        token = first_difference(reference.tokens or (), output.tokens or ())
    if token is None and "logprobs" in differing:
        token = first_difference(reference.logprobs or (), output.logprobs or ())
    character = first_difference(reference.text or "", output.text or "")
    return CheckResult(tuple(compared), tuple(differing), token, character)


def fingerprint(output: Output, compare: Sequence[str]) -> str:
    """Equal for outputs that are equal in every compared way, in any process."""
    return hashlib.sha256(to_json([_value(output, kind) for kind in sorted(compare)])).hexdigest()[:32]


def first_difference(left: Sequence[object], right: Sequence[object]) -> int | None:
    """The shorter length, when one is a prefix of the other."""
    for index, (one, other) in enumerate(zip(left, right, strict=False)):
        if one != other:
            return index
    return None if len(left) == len(right) else min(len(left), len(right))


def _equal(reference: Output, output: Output, kind: str, streamed: bool) -> bool:
    if streamed and kind == "logprobs":
        # A stream has no entry at all where a whole reply has a gap.
        return [v for v in reference.logprobs or () if v is not None] == [
            v for v in output.logprobs or () if v is not None
        ]
    if _value(reference, kind) == _value(output, kind):
        return True
    return streamed and kind == "text" and _lacks_only_a_cut_character(reference.text or "", output)


def _lacks_only_a_cut_character(whole: str, stream: Output) -> bool:
    """An output that is cut inside a character ends in U+FFFD, and its stream holds that tail back.

    llama.cpp holds back whole tokens, so the tail can also have complete characters before the cut one.
    """
    text = stream.text or ""
    if not (whole.endswith(_REPLACEMENT) and whole.startswith(text)):
        return False
    tail = whole[len(text) :]
    complete = tail.rstrip(_REPLACEMENT)
    return len(tail) - len(complete) <= 3 and len(complete) <= stream.unsent_tokens * _MAX_CHARACTERS_PER_TOKEN
