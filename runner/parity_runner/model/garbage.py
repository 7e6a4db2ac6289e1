"""Tells what only a broken server gives from what a model may write."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import TypeVar

from parity_runner.model.output import Output

T = TypeVar("T")

MIN_DISTINCT_VALUES = 8
"""Fewer different tokens or bytes than this could hide a fault, and fewer in all are too few to tell."""

IMPOSSIBLE_LOGPROB = 1000.0
"""Engines write NaN as -9999 or as the lowest float. A positive value is sound where a server gives raw logits."""

# The likeliest of NaN logits is token 0, which most vocabularies spell in one of these ways.
STUCK = re.compile(r"(!|\x00|\ufffd|<unk>|<pad>)(?:\1{23}|\1{7}\s*\Z)|\A\s*(!|\x00|\ufffd|<unk>|<pad>)\2{3,}\s*\Z")
_CYCLE = re.compile(rf"(.{{1,16}}?)\1{{{MIN_DISTINCT_VALUES - 1},}}+.{{0,16}}", re.DOTALL)
_MIN_ROUNDS = 3
_TOKEN_LIKE = re.compile(r"\w{1,4}|\S")


def rough_tokens(output: Output) -> Sequence[int | str]:
    """Its token IDs, or else pieces of its text of about a token each."""
    return output.tokens or _TOKEN_LIKE.findall(output.text or "")


def rough_length(output: Output) -> int:
    return (output.token_count or len(rough_tokens(output))) if output.tokens or output.text else 0


def why_broken(output: Output) -> str | None:
    """What no working model gives, whatever its prompt."""
    scores = [value for value in output.logprobs or () if value is not None]
    if impossible := next((value for value in scores if abs(value) >= IMPOSSIBLE_LOGPROB), None):
        return f"a token that was chosen has the log-prob {impossible:g}"
    moving, stuck = len(set(scores)) >= MIN_DISTINCT_VALUES, _stuck_on(output.text or "")
    # Token 0 can be padding or an end of sequence, which a model that may not stop repeats. Its log-probs then move.
    if stuck and not (moving and stuck.startswith("<")):
        return f"it repeats {stuck!r}"
    if not moving and _longest_run(output.tokens or (), 0) >= MIN_DISTINCT_VALUES:
        return "it repeats token 0"
    loop = why_looping(output) if scores else None
    return f"{loop}, and so do its log-probs" if loop and _cycle(scores, head=0) else None


def why_looping(output: Output, *, after: int = 0) -> str | None:
    """Whether it falls into a short loop at once, or right `after` so many tokens. A weak model may do that too."""
    if cycle := _cycle((output.tokens or ())[after:]):
        return f"it repeats the token IDs {cycle}"
    # A word is at least a token.
    return why_garbage_text("".join(_words(output.text or "")[after:]))


def why_garbage_text(text: str) -> str | None:
    whole = _CYCLE.fullmatch(text)
    # The last word may be cut.
    piece = _stuck_on(text) or (whole[1] if whole else "".join(_cycle(_words(text)[:-1])))
    return f"it repeats {piece!r}" if piece else None


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _cycle(values: Sequence[T], head: int = MIN_DISTINCT_VALUES) -> list[T]:
    """What it repeats to its end, if that and the `head` before it are fewer than 8 values together."""
    for period in range(1, min(MIN_DISTINCT_VALUES, len(values) // _MIN_ROUNDS + 1)):
        places = range(len(values) - 1, period - 1, -1)
        length = period + sum(1 for _ in takewhile(bool, (values[at] == values[at - period] for at in places)))
        start = len(values) - length
        if start <= min(head, MIN_DISTINCT_VALUES - 1 - period) and length >= max(
            MIN_DISTINCT_VALUES, _MIN_ROUNDS * period
        ):
            return [*values[start : start + period]]
    return []


def _stuck_on(text: str) -> str | None:
    return found[1] or found[2] if (found := STUCK.search(text)) else None


def _longest_run(values: Sequence[int], of: int) -> int:
    return max((len([*run]) for value, run in groupby(values) if value == of), default=0)
