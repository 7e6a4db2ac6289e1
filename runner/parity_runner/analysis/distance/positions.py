"""Compares one reading with the baseline's, position by position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from parity_runner.analysis.evidence.readings import DECODE, Flags, Floats, Ids, LogprobReading, choosable, looked_up

_LOWEST = -80.0
"""Engines write minus infinity as -9999 or as the lowest float."""
_MIN_REST = 1e-7
"""What is left of 1 cannot be told more finely from log-probs in 32 bits."""


@dataclass(frozen=True)
class ComparedPositions:
    """The positions that one of the baseline's readings gave the standard for."""

    subject: LogprobReading
    standard: LogprobReading
    positions: NDArray[np.int32]
    kl: NDArray[np.float32]
    disagrees: Flags
    change: NDArray[np.float32]
    """A token that the standard does not list counts as if it were the last that it does."""
    mass: float
    """The sum over the positions."""


def compared(subject: LogprobReading, standards: Sequence[LogprobReading]) -> Iterator[ComparedPositions]:
    """Each position takes the first standard that has it, and those of the subject's own path come first.

    So equal servers give exactly 0, even where their prefill and their decoding round differently.
    """
    waiting = np.zeros(subject.end, bool)
    waiting[subject.start :] = subject.usable
    for standard in sorted(standards, key=lambda each: (each.path != subject.path, each.path == DECODE)):
        first, last = max(subject.start, standard.start), min(subject.end, standard.end, subject.reach(standard))
        if standard is subject or not waiting[first:last].any():
            continue
        usable = standard.usable[first - standard.start : last - standard.start]
        positions = (first + np.flatnonzero(waiting[first:last] & usable)).astype(np.int32)
        if positions.size:
            waiting[positions] = False
            yield _compare(subject, standard, positions)
            if not waiting.any():
                return


def rows_at(reading: LogprobReading, positions: NDArray[np.int32], barred: tuple[int, ...]) -> tuple[Ids, Floats]:
    """A greedy token was the likeliest to whatever chose it. If its own log-probs say otherwise, it takes the place of
    their best, so that a fault between the log-probs and the choice has a size too."""
    ids, logprobs = reading.ids[positions - reading.start], reading.logprobs[positions - reading.start]
    if reading.path == DECODE:
        rows, best = np.arange(len(ids)), choosable(ids, logprobs, barred).argmax(axis=1)
        logprobs[rows, 0], logprobs[rows, best] = logprobs[rows, best], logprobs[rows, 0]
    return ids, np.maximum(logprobs, _LOWEST)


def _compare(subject: LogprobReading, standard: LogprobReading, positions: NDArray[np.int32]) -> ComparedPositions:
    old_ids, old = rows_at(standard, positions, standard.barred)
    if subject.scores is standard.scores and (subject.path, subject.start) == (standard.path, standard.start):
        zeros = np.zeros(len(positions), np.float32)
        return ComparedPositions(subject, standard, positions, zeros, zeros > 0, zeros, float(np.nansum(np.exp(old))))
    new_ids, new = rows_at(subject, positions, subject.barred)
    theirs = looked_up(old_ids, new_ids, new)
    shared = ~np.isnan(theirs) & ~np.isnan(old)
    p, q = np.where(shared, np.exp(old), 0), np.where(shared, np.exp(theirs), 0)
    # Each term has p - q taken from it, which cancels in the sum and keeps rounding from making any negative.
    kl = np.where(shared, p * (old - theirs) - p + q, 0).sum(axis=1)
    kl += _of_the_rest(_Rest.of(p, old), _Rest.of(q, new))

    barred = (*standard.barred, *subject.barred)
    old_ranked, new_ranked = choosable(old_ids, old, barred), choosable(new_ids, new, barred)
    # Equal logits are common in 16 bits, and either of two that tie is the likeliest.
    is_best = (old_ranked == old_ranked.max(axis=1, keepdims=True)) & (theirs == new_ranked.max(axis=1, keepdims=True))
    disagrees = ~is_best.any(axis=1)
    listed = looked_up(new_ids[:, :1], old_ids, old)[:, 0]
    change = np.where(
        np.isnan(listed), np.maximum(new[:, 0] - np.fmin.reduce(old, axis=1), 0), np.abs(new[:, 0] - listed)
    )
    kl = np.where((np.where(shared, old == theirs, np.isnan(old))).all(axis=1), 0, np.maximum(kl, 0))
    return ComparedPositions(
        subject, standard, positions, kl.astype(np.float32), disagrees, change.astype(np.float32), float(p.sum())
    )


class _Rest(NamedTuple):
    """One side's mass outside the shared candidates."""

    listed: Floats
    unlisted: Floats

    @classmethod
    def of(cls, shared: Floats, logprobs: Floats) -> Self:
        mass = np.nansum(np.exp(logprobs), axis=1)
        return cls(np.maximum(mass - shared.sum(axis=1), 0), np.maximum(1 - mass, _MIN_REST))


def _of_the_rest(p: _Rest, q: _Rest) -> Floats:
    """As one bucket, unless one side lists tokens there that the other has too little unlisted mass to match.

    Otherwise two sides with no candidate in common would both have all their mass in it, and a KL of 0.
    """

    def term(old: Floats, new: Floats) -> Floats:
        old, new = np.maximum(old, _MIN_REST), np.maximum(new, _MIN_REST)
        return old * np.log(old / new) - old + new

    p_all, q_all = p.listed + p.unlisted, q.listed + q.unlisted
    q_at_most = np.minimum(q.unlisted, q_all * p.listed / p_all)
    p_at_most = np.minimum(p.unlisted, p_all * q.listed / q_all)
    return np.maximum(
        term(p.listed, q_at_most) + term(p.unlisted, q_all - q_at_most),
        term(p_at_most, q.listed) + term(p_all - p_at_most, q.unlisted),
    )
