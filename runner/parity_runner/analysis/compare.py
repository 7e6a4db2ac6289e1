"""Holds one output against another. Parity is exact: there is no tolerance here."""

from collections.abc import Sequence
from dataclasses import dataclass

from parity_runner.records import Output
from parity_runner.spec.fields import Evidence

_REPLACEMENT = "\ufffd"
_MOST_CHARACTERS_PER_TOKEN = 16


@dataclass(frozen=True)
class Check:
    compared: tuple[Evidence, ...]
    differing: tuple[Evidence, ...]
    token: int | None = None
    """The first token that differs, or whose log-prob does where no token does."""
    character: int | None = None

    @property
    def place(self) -> str:
        if self.token is not None:
            return f"token {self.token}" if self.differing != ("logprobs",) else f"the log-prob of token {self.token}"
        return f"character {self.character}"


def wanted(compare: Sequence[Evidence], *, streamed: bool) -> list[Evidence]:
    """Streams can drop token IDs and carry no log-probs, so they owe only their text."""
    return [kind for kind in compare if kind == "text" or not streamed]


def has(output: Output, kind: Evidence) -> bool:
    if kind == "tokens":
        return bool(output.tokens)
    if kind == "text":
        return output.text is not None
    scored = sum(value is not None for value in output.logprobs or ())
    return scored > 0 and scored + output.excused_logprobs >= (output.token_count or 0)


def check(reference: Output, output: Output, compare: Sequence[Evidence], *, streamed: bool = False) -> Check:
    compared = [kind for kind in wanted(compare, streamed=streamed) if has(reference, kind) and has(output, kind)]
    if streamed and "text" not in compare and reference.tokens and len(output.tokens or ()) == output.token_count:
        compared = ["tokens"] if "tokens" in compare else []
    differing = [kind for kind in compared if not _equal(reference, output, kind, streamed)]
    if not differing:
        return Check(tuple(compared), ())
    token = None
    if len(output.tokens or ()) == output.token_count and reference.tokens:
        token = first_difference(reference.tokens, output.tokens or ())
    if token is None and "logprobs" in differing:
        token = first_difference(reference.logprobs or (), output.logprobs or ())
    character = first_difference(reference.text or "", output.text or "")
    return Check(tuple(compared), tuple(differing), token, character)


def first_difference(left: Sequence[object], right: Sequence[object]) -> int | None:
    """The shorter length, when one is a prefix of the other."""
    for index, (one, other) in enumerate(zip(left, right, strict=False)):
        if one != other:
            return index
    return None if len(left) == len(right) else min(len(left), len(right))


def _equal(reference: Output, output: Output, kind: Evidence, streamed: bool) -> bool:
    if getattr(reference, kind) == getattr(output, kind):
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
    return len(tail) - len(complete) <= 3 and len(complete) <= stream.unsent_tokens * _MOST_CHARACTERS_PER_TOKEN
