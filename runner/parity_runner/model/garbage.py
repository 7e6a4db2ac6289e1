"""Tells what only a broken server gives from what a model may write."""

import re
from collections.abc import Sequence
from itertools import groupby

from parity_runner.model.output import Output

MIN_DISTINCT_VALUES = 8
"""Fewer different tokens or bytes than this could hide a fault, and fewer in all are too few to tell."""

_LONGEST_CYCLE = 3
IMPOSSIBLE_LOGPROB = 1000.0
"""Engines write NaN as -9999 or as the lowest float. A positive value is sound where a server gives raw logits."""
# The likeliest of NaN logits is token 0, which most vocabularies spell in one of these ways.
_TOKEN_ZERO = r"(!|\x00|\ufffd|<unk>|<pad>)"
STUCK = re.compile(rf"{_TOKEN_ZERO}\1{{{MIN_DISTINCT_VALUES - 1}}}|\A\s*{_TOKEN_ZERO}\2{{3,}}\s*\Z")
_CYCLE = re.compile(rf"(.{{1,16}}?)\1{{{MIN_DISTINCT_VALUES - 1},}}+.{{0,16}}", re.DOTALL)


def why_broken(output: Output) -> str | None:
    """What no working model gives, whatever its prompt."""
    scores = [value for value in output.logprobs or () if value is not None]
    if impossible := next((value for value in scores if abs(value) >= IMPOSSIBLE_LOGPROB), None):
        return f"a token that was chosen has the log-prob {impossible:g}"
    if cause := _why_stuck(output.text or ""):
        return cause
    # Token 0 can be an end of sequence, which a model that may not stop repeats. Its log-probs then move.
    if len(set(scores)) < MIN_DISTINCT_VALUES and _longest_run(output.tokens or (), 0) >= MIN_DISTINCT_VALUES:
        return "it repeats token 0"
    return None


def why_garbage(output: Output) -> str | None:
    """Also a loop from start to end, into which a weak model can fall by itself."""
    tokens = output.tokens or ()
    if len(set(tokens)) <= _LONGEST_CYCLE and len(tokens) >= MIN_DISTINCT_VALUES:
        return why_broken(output) or f"it repeats the token IDs {sorted(set(tokens))}"
    return why_broken(output) or why_garbage_text(output.text or "")


def why_garbage_text(text: str) -> str | None:
    cycle = _CYCLE.fullmatch(text)
    return _why_stuck(text) or (f"it repeats {cycle[1]!r}" if cycle else None)


def _why_stuck(text: str) -> str | None:
    return f"it repeats {found[1] or found[2]!r}" if (found := STUCK.search(text)) else None


def _longest_run(values: Sequence[int], of: int) -> int:
    return max((len([*run]) for value, run in groupby(values) if value == of), default=0)
