"""How far each token of an output is from what the server gives when it scores that output alone.

A token's margin is how far it lies below those that could have been chosen. Its shift is how far the log-probs that
came with the output lie from the scored ones. Its gap is the larger of the two, on the margin's scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parity_runner.analysis.evidence.readings import Flags, Floats, LogprobReading, choosable
from parity_runner.analysis.evidence.rescoring import ScoredSequence, shifts
from parity_runner.model.output import Output
from parity_runner.model.sampling import Sampling

SHIFT_TO_MARGIN = 1.5
"""Every position has a shift, and only a near-tie has a margin, so the largest shift is the larger."""
_IMPOSSIBLE_SAMPLE = 25


@dataclass(frozen=True, eq=False)
class TokenGaps:
    """In nats, and NaN where nothing is known."""

    sizes: Floats
    margins: Floats
    shifts: Floats
    is_sampled: bool

    def largest(self) -> tuple[int, float]:
        """Its token and its size."""
        token = int(np.nanargmax(self.sizes)) if np.isfinite(self.sizes).any() else 0
        return token, float(np.nan_to_num(self.sizes[token]))

    def in_words(self, token: int) -> str:
        if self.margins[token] >= self.sizes[token]:
            what = "those that the sampler may choose" if self.is_sampled else "the likeliest"
            return f"lies {self.margins[token]:.3g} nats below {what} when it is scored alone"
        return f"had log-probs {self.shifts[token]:.3g} nats from those that it scores alone"


def token_gaps(
    sampling: Sampling,
    output: Output,
    reference: Output,
    scorings: Sequence[ScoredSequence],
    *,
    applied_temperature: float,
    allowed: float,
) -> TokenGaps:
    """Of several scorings, the nearest counts. A gap beyond `allowed` stands even if only a part of it is known."""
    readings = [each.reading for each in scorings]
    margins, may_be_larger = _margins(sampling, readings, (*reference.barred, *output.barred), allowed)
    moved = _shifts(output, readings, applied_temperature)
    unknown = np.isnan(margins) | may_be_larger
    # Any token may be sampled, so only its log-probs show which distribution it came from.
    if sampling.temperature and np.isnan(moved).sum() > min(output.excused_logprobs, len(moved) // 2):
        unknown |= np.isnan(moved)
    sizes = np.fmax(margins, moved / SHIFT_TO_MARGIN)
    sizes[unknown & ~(sizes > allowed)] = np.nan
    return TokenGaps(sizes=sizes, margins=margins, shifts=moved, is_sampled=bool(sampling.temperature))


def _margins(
    sampling: Sampling, readings: Sequence[LogprobReading], barred: tuple[int, ...], allowed: float
) -> tuple[Floats, Flags]:
    """With the greedy tokens whose margin is within `allowed`, but is only a lower bound."""
    length = len(readings[0].tokens)
    margins, may_be_larger = np.full(length, np.nan), np.zeros(length, bool)
    for reading in readings:
        ranked = choosable(reading.ids, reading.logprobs, barred)
        # A token that is not listed lies at least as far down as the last that is.
        unlisted = np.isnan(reading.logprobs[:, 0])
        last_listed = np.where(np.isfinite(ranked), ranked, 0).min(axis=1)
        own = np.where(unlisted, last_listed, reading.logprobs[:, 0])
        below = np.where(reading.usable, _below_the_choosable(sampling, ranked, own), np.nan)
        place = slice(reading.start, reading.end)
        margins[place] = np.fmin(margins[place], below)
        may_be_larger[place] = unlisted & (below <= allowed) & (not sampling.temperature)
    return margins, may_be_larger


def _shifts(output: Output, readings: Sequence[LogprobReading], applied_temperature: float) -> Floats:
    length = len(readings[0].tokens)
    moved = np.full(length, np.nan)
    reported = LogprobReading.generated(output)
    if reported and len(reported.tokens) == length:
        for reading in readings:
            moved = np.fmin(moved, shifts(reported, reading, applied_temperature))
    return moved


def _below_the_choosable(sampling: Sampling, ranked: Floats, own: Floats) -> Floats:
    """How far each token lies below the least likely one that could have been chosen."""
    ordered = -np.sort(-ranked, axis=1)
    least = ordered[:, 0] - _IMPOSSIBLE_SAMPLE * sampling.temperature
    if sampling.top_k and sampling.top_k < ordered.shape[1]:
        least = np.maximum(least, ordered[:, sampling.top_k - 1])
    # A temperature up to 1 only narrows the nucleus, whether an engine applies it before or after.
    if sampling.top_p < 1 and sampling.temperature <= 1:
        filled = np.exp(ordered).cumsum(axis=1) >= (1 + sampling.top_p) / 2
        edge = np.take_along_axis(ordered, filled.argmax(axis=1)[:, None], axis=1)[:, 0]
        least = np.where(filled.any(axis=1), np.maximum(least, edge), least)
    below: Floats = np.maximum(least - own, 0)
    return below
