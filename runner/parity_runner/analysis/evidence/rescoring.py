"""What one attempt gives for telling rounding from corruption: outputs scored again, and the server's own noise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from parity_runner.analysis.evidence.readings import Floats, LogprobReading, choosable, looked_up
from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import Output, bits
from parity_runner.model.waves import Request
from parity_runner.request_kinds.continuation import Continuation

_LEADING = 4
"""The columns that a shift is read from. Those beyond them decide nothing, and every output has these."""
_UNDERFLOW = -80
"""A low temperature takes a probability out of float32's range, and such candidates come in any order."""


@dataclass(frozen=True)
class ScoredSequence:
    reading: LogprobReading
    spelled: str | None


def shifts(reported: LogprobReading, other: LogprobReading, temperature: float = 0) -> Floats:
    """For each position of `reported`: how far its leading candidates moved against each other, or its own token moved.

    NaN where `other` has nothing to compare. Some engines report a sample's log-probs after its temperature, which
    changes their gaps and their level; `temperature` undoes that.
    """
    found = np.full(len(reported.tokens), np.nan)
    first, last = other.start, min(other.end, reported.reach(other))
    if first >= last:
        return found
    ids, own = reported.ids[first:last, :_LEADING], reported.logprobs[first:last, :_LEADING]
    other_ids, others = other.ids[: last - first], other.logprobs[: last - first]
    theirs = looked_up(ids, other_ids, others)
    moved = own * (temperature or 1) - theirs
    known = ~np.isnan(moved)
    known[:, 1:] &= own[:, 1:] > _UNDERFLOW
    spread = np.where(known, moved, -np.inf).max(axis=1) - np.where(known, moved, np.inf).min(axis=1)
    level: Floats | float = 0
    if temperature:
        level = np.fmax.reduce(own, axis=1) * temperature - np.fmax.reduce(others, axis=1)
        known &= np.isfinite(own[:, 1:]).any(axis=1, keepdims=True)
    found[first:last] = np.where(known.any(axis=1), np.fmax(spread, np.abs(moved[:, 0] - level)), np.nan)
    return found


def applied_temperature(lone: Output, scorings: Sequence[ScoredSequence], temperature: float) -> float:
    """The temperature if this output's log-probs fit its scoring better with it undone, and otherwise 0."""
    if not (temperature and (reported := LogprobReading.generated(lone))):
        return 0
    raw, undone = (
        np.concatenate([shifts(reported, each.reading, applied) for each in scorings] or [np.empty(0)])
        for applied in (0, temperature)
    )
    both = np.isfinite(raw) & np.isfinite(undone)
    return temperature if undone[both].sum() < raw[both].sum() / 2 else 0


def _surprise(reading: LogprobReading, temperature: float, through: int) -> float:
    """How unlikely a sampler with another seed is to repeat so many tokens, in nats. It is a lower bound."""
    ranked = choosable(reading.ids[:through], reading.logprobs[:through], reading.barred) / max(temperature, 1)
    ranked = ranked[np.isfinite(ranked[:, 0])] / min(temperature, 1)
    return float((np.logaddexp.reduce(ranked, axis=1) - ranked[:, 0]).sum())


@dataclass
class RescoringEvidence:
    scorings: dict[str, list[ScoredSequence]] = field(default_factory=lambda: defaultdict(list))
    """By the digest of the output."""
    why_unscored: str | None = None
    lone: dict[str, tuple[Output, float]] = field(default_factory=dict)
    """By request, its first lone output with log-probs, and its temperature."""
    moved: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    """By request, the shifts of its other outputs, before they diverged from that one."""
    surprise: float = 0
    """In nats: how unlikely another seed is to give the tokens that sampled outputs share with their lone one."""
    divergences: int = 0
    """How many of those outputs diverged from their lone one."""
    explained: float = 0
    """About how many divergences the movement of their log-probs accounts for."""

    def add(self, record: WaveRecord) -> None:
        for slot, request in record.sent():
            output = record.outputs[slot]
            if isinstance(request.input, Continuation):
                self._add_scoring(request.input, output)
            elif output.logprobs and not output.error and request.check and request.input.is_scorable:
                self._add_output(
                    request, output, is_lone=record.wave.width == 1 and record.cache not in ("Hit", "Kept")
                )

    def _add_scoring(self, given: Continuation, output: Output) -> None:
        reading = LogprobReading.scored(given, output)
        if not (reading and reading.usable.any()):
            self.why_unscored = self.why_unscored or output.error or "its reply had no log-probs with candidates"
        elif (output.cached_tokens or 0) > 1:
            self.why_unscored = "it took part of the prompt from its prefix cache"
        elif all(np.array_equal(each.reading.tokens, reading.tokens) for each in self.scorings.get(given.digest, ())):
            self.scorings[given.digest].append(ScoredSequence(reading, given.spelled))

    def _add_output(self, request: Request, output: Output, *, is_lone: bool) -> None:
        if request.key not in self.lone:
            if is_lone:
                self.lone[request.key] = (output, request.sampling.temperature)
            return
        first, temperature = self.lone[request.key]
        moved = self.moved[request.key]
        if not temperature and bits(first.logprobs) == bits(output.logprobs):
            return
        if (old := LogprobReading.generated(first)) and (new := LogprobReading.generated(output)):
            same = np.array_equal(old.tokens, new.tokens)
            shared = old.reach(new) - (not same)
            moved.append(shifts(new, old)[:shared])
            if temperature and not is_lone:
                self.surprise += _surprise(old, temperature, shared)
                self.divergences += not same
                self.explained += float(np.nansum(shifts(new, old)[: shared + 1])) / min(temperature, 1)
