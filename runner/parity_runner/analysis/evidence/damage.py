"""Whether an output that differs from its reference is damaged, as far as that shows without scoring it."""

from collections.abc import Sequence
from itertools import islice

from parity_runner.formats.mismatch import NEAR_TIE
from parity_runner.model.garbage import MIN_DISTINCT_VALUES, rough_length, rough_tokens, why_broken, why_looping
from parity_runner.model.output import Output, first_difference


def why_damaged(output: Output, reference: Output, neighbours: Sequence[Output]) -> str | None:
    """Why no rounding can have made this of its reference. `neighbours` are the other requests' references."""
    if not why_broken(reference) and (cause := why_broken(output)):
        return cause
    if output.text != reference.text and rough_length(output) >= MIN_DISTINCT_VALUES and not why_looping(output):
        return next((f"it is the reply to {each.request}" for each in neighbours if each.text == output.text), None)
    return None


def looks_damaged(output: Output, reference: Output) -> bool:
    """It is empty, loops from where it diverges, or scores the same token far otherwise. Rounding seldom does that."""
    diverges_at = first_difference(rough_tokens(reference), rough_tokens(output))
    # Without IDs, the place of a token is only a guess.
    is_aligned = output.tokens or diverges_at is None
    if is_aligned and _logprobs_are_far_apart(output, reference, before=diverges_at):
        return True
    if diverges_at is None:
        return False
    if _is_blank(output) and not _is_blank(reference):
        return True
    return bool(why_looping(output, after=diverges_at) and not why_looping(reference, after=diverges_at))


def _logprobs_are_far_apart(output: Output, reference: Output, *, before: int | None) -> bool:
    pairs = islice(zip(reference.logprobs or (), output.logprobs or (), strict=False), before)
    return any(old is not None and new is not None and abs(old - new) > 2 * NEAR_TIE for old, new in pairs)


def _is_blank(output: Output) -> bool:
    return not (output.text or "").strip()
