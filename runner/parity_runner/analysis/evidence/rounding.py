"""Tells rounding from corruption: an output that is scored again must stay within the server's own noise."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Literal

import numpy as np

from parity_runner.analysis.evidence.readings import Floats, LogprobReading, choosable
from parity_runner.analysis.evidence.rescoring import RescoringEvidence, ScoredSequence, applied_temperature, shifts
from parity_runner.formats.mismatch import Rescored
from parity_runner.model import embeddings
from parity_runner.model.garbage import why_broken
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import Request
from parity_runner.request_kinds.continuation import digest_of

_TIMES_THE_NOISE = 5
"""On real vLLM, SGLang and llama-server, the largest margin of a sound output was about twice the noise."""
_MIN_ALLOWED = 0.15
"""One step of a bfloat16 logit from 16 to 32 is 0.125."""
_SHIFT_TO_MARGIN = 1.5
"""Every position has a shift, and only a near-tie has a margin, so the largest shift is the larger."""
_USUAL_NOISE = 0.5
_MAX_NOISE = 1.25
"""More than the usual counts as rounding only if lone requests show it too, and more than this never does."""
BEYOND_ANY_NOISE = _TIMES_THE_NOISE * _MAX_NOISE
_MIN_NOISE_REQUESTS = 3
_MIN_SURPRISE = 3
"""In nats per divergence. A sampler that ignores its seed gives about 1."""
_MAX_UNEXPLAINED = 100
"""So a sound server is doubted in at most about one run in 100."""
_IMPOSSIBLE_SAMPLE = 25
_MAX_CUT_BYTES = 3
_SPECIAL = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,40}\]|\ufffd| (?=[.,!?']|n't)")
"""What a reply and /detokenize may write differently: special tokens, a cut character, and a tidied space."""


@dataclass(frozen=True)
class Noise:
    """In nats: the 95th percentile of a request's shifts that are not 0, and the median of that over the requests."""

    lone: float
    """Between lone outputs and their scoring."""
    loaded: float | None
    """Between lone outputs and the same requests' others. None if there were none with log-probs."""
    loaded_requests: int
    """How many requests `loaded` is from."""
    ceiling: float = _MAX_NOISE

    @property
    def seen(self) -> float:
        return max(self.lone, self.loaded or 0)

    @property
    def limit(self) -> float:
        return max(_USUAL_NOISE, min(2 * self.lone, self.ceiling))

    @property
    def allowed(self) -> float:
        """One faulty output must not be the noise that excuses it."""
        trusted = self.seen if self.loaded_requests >= _MIN_NOISE_REQUESTS else self.lone
        return max(_MIN_ALLOWED, _TIMES_THE_NOISE * min(trusted, self.limit))

    @property
    def conceivable(self) -> float:
        """Between `allowed` and this, too little is known of the noise to say."""
        seen = self.seen if self.loaded is not None else max(self.lone, _USUAL_NOISE / _TIMES_THE_NOISE)
        # As with a 4-bit KV cache, which is noisy alone and several times as noisy under load.
        limit = self.ceiling if seen <= 8 * self.lone else self.limit
        return max(_MIN_ALLOWED, _TIMES_THE_NOISE * min(seen, limit))


def _levels(by_request: Iterable[Sequence[Floats]]) -> list[float]:
    every = (np.concatenate(each) for each in by_request if each)
    return [float(np.quantile(moved, 0.95)) for each in every if (moved := each[each > 0]).size]


class RoundingJudge:
    """For one arm. Its starts share their noise, and a later one may have scored an earlier one's outputs."""

    def __init__(self, every: Sequence[RescoringEvidence]) -> None:
        self._every = every

    @property
    def has_scored(self) -> bool:
        return any(each.scorings for each in self._every)

    @cached_property
    def noise(self) -> Noise:
        lone: dict[str, list[Floats]] = {}
        loaded: dict[str, list[Floats]] = {}
        for evidence in self._every:
            for key, (output, temperature) in evidence.lone.items():
                scorings = evidence.scorings.get(digest_of(output), ())
                if scorings and (reading := LogprobReading.generated(output)):
                    applied = applied_temperature(output, scorings, temperature)
                    lone.setdefault(key, []).extend(shifts(reading, each.reading, applied) for each in scorings)
            for key, moved in evidence.moved.items():
                loaded.setdefault(key, []).extend(moved)
        levels = _levels(loaded.values())
        return Noise(median(_levels(lone.values()) or [0]), median(levels or [0]) if loaded else None, len(levels))

    def judge(self, request: Request, reference: Output, output: Output, check: CheckResult) -> Rescored:
        """Either of the two may be the damaged one."""
        if cause := _why_no_rounding(request, reference, output, check):
            return Rescored(verdict="Corrupted", cause=cause)
        if reference.embeddings:
            return _of_embeddings(reference, output)
        if not request.input.is_scorable:
            cause = "it has several choices, or fields that steer its tokens, so scoring it would show nothing"
            return Rescored(verdict="Unjudged", cause=cause)
        # Where a sequence was fed back, the lone noise is the very thing that is in question.
        noise = replace(self.noise, ceiling=_USUAL_NOISE) if reference is output else self.noise
        # One start must account for both, or two with different weights would each vouch for their own.
        digests = {digest_of(output), digest_of(reference)}
        if not (start := next((each for each in self._every if digests <= each.scorings.keys()), None)):
            causes = (f"the server did not score it: {each.why_unscored}" for each in self._every if each.why_unscored)
            return Rescored(
                verdict="Unjudged",
                cause=next(causes, "it was not scored, which takes token IDs and an engine that can"),
            )
        own, other = (self._one(request, each, reference, start, noise) for each in (output, reference))
        if check.largest_gap and (gap := check.largest_gap[0] / _SHIFT_TO_MARGIN) > max(noise.allowed, own.gap or 0):
            seen, token = check.largest_gap
            cause = (
                f"token {token} scored {seen:.3g} nats otherwise in a prompt, and the noise allows {noise.allowed:.2g}"
            )
            verdict: Literal["Corrupted", "Unjudged"] = "Corrupted" if gap > noise.conceivable else "Unjudged"
            return Rescored(verdict=verdict, cause=cause, gap=_short(gap), token=token, allowed=own.allowed)
        if other.verdict != "Rounding" and own.verdict not in (other.verdict, "Corrupted"):
            own = other.model_copy(update={"cause": f"in its reference, {other.cause}"})
        if own.verdict == "Rounding" and request.sampling.temperature and reference.text != output.text:
            return self._of_seeds(own, reference, output)
        return own

    def _one(
        self, request: Request, output: Output, reference: Output, start: RescoringEvidence, noise: Noise
    ) -> Rescored:
        scorings = start.scorings[digest_of(output)]
        tokens, temperature = scorings[0].reading.tokens.tolist(), request.sampling.temperature
        applied = applied_temperature(reference, start.scorings[digest_of(reference)], temperature)
        gaps, how = _gaps(request.sampling, applied, output, reference, scorings, noise.allowed)
        worst = int(np.nanargmax(gaps)) if np.isfinite(gaps).any() else 0
        gap = float(np.nan_to_num(gaps[worst]))
        figures = Rescored(verdict="Rounding", cause=None, gap=_short(gap), token=worst, allowed=_short(noise.allowed))

        def found(cause: str, *, for_certain: bool = False) -> Rescored:
            # Tokens that were made from its text may not be the ones that the model chose.
            is_certain = for_certain and output.whole_tokens is not None
            return figures.model_copy(update={"verdict": "Corrupted" if is_certain else "Unjudged", "cause": cause})

        if gap > noise.allowed:
            cause = f"token {worst} {how[worst]}, and the server's noise allows {noise.allowed:.2g}"
            if gap > noise.conceivable and output.whole_tokens is not None:
                return found(cause, for_certain=True)
            doubt = "that noise is too uncertain" if output.whole_tokens else "it came without its token IDs"
            return found(f"{cause}, but {doubt}")
        if output.text is not None and scorings[0].spelled is not None and not _spells(scorings[0].spelled, output):
            return found("its text is not what its tokens spell", for_certain=True)
        remaining = iter(tokens)
        doubts = {
            "the server would not spell its tokens": output.text is not None and scorings[0].spelled is None,
            "its token IDs are not those of its text": not all(each in remaining for each in output.tokens or ()),
            "some of its tokens could not be scored": np.isnan(gaps).any(),
            "it ends with another token than its reference": output.ending == reference.ending == "stop"
            and tokens[-1:] != (reference.whole_tokens or tokens)[-1:],
            "nothing shows that it ended where the model would": output.ending == "stop"
            and not (output.whole_tokens or reference.ending == "stop"),
            f"log-probs move by {noise.seen:.2g} nats, which is more than rounding gives": noise.seen > noise.limit,
        }
        return next((found(cause) for cause, holds in doubts.items() if holds), figures)

    def _of_seeds(self, found: Rescored, reference: Output, output: Output) -> Rescored:
        """It is a sample of the right distribution. That leaves open whether it was drawn with the right seed."""
        old, new = LogprobReading.generated(reference), LogprobReading.generated(output)
        if old and new and not np.array_equal(old.tokens, new.tokens):
            moved = shifts(new, old)[: old.reach(new)]
            if np.isfinite(moved).all() and not moved.any():
                cause = f"the same seed and the same log-probs gave another token {len(moved) - 1}"
                return found.model_copy(update={"verdict": "Corrupted", "cause": cause, "token": len(moved) - 1})
        if sum(each.surprise for each in self._every) < _MIN_SURPRISE * sum(each.divergences for each in self._every):
            cause = "samples under load leave their references about as soon as those of another seed would"
            return found.model_copy(update={"verdict": "Unjudged", "cause": cause})
        if sum(each.divergences for each in self._every) > _MAX_UNEXPLAINED * sum(e.explained for e in self._every):
            cause = "samples under load leave their references far more often than their log-probs' movement explains"
            return found.model_copy(update={"verdict": "Unjudged", "cause": cause})
        return found


def _of_embeddings(reference: Output, output: Output) -> Rescored:
    """Nothing measures their noise, so the limits are fixed."""
    if len(old := reference.embeddings or []) != len(new := output.embeddings or []):
        return Rescored(verdict="Corrupted", cause="it has another number of embeddings")
    worst = min(zip(old, new, strict=True), key=lambda pair: embeddings.closeness(*pair))
    if (closeness := embeddings.closeness(*worst)) >= embeddings.ROUNDED:
        return Rescored(verdict="Rounding", cause=None, gap=0, allowed=0)
    cause = f"its embedding has {embeddings.in_words(*worst)} with its reference's"
    return Rescored(verdict="Corrupted" if closeness < embeddings.DAMAGED else "Unjudged", cause=cause)


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _why_no_rounding(request: Request, reference: Output, output: Output, check: CheckResult) -> str | None:
    """What needs no scoring to tell."""
    if reference is output:
        return None
    if check.problem:
        return check.problem
    if broken := [cause for each in (output, reference) if (cause := why_broken(each))][:2]:
        return broken[0] if len(broken) == 1 else None
    if None not in (reference.prompt_tokens, output.prompt_tokens) and reference.prompt_tokens != output.prompt_tokens:
        return f"its prompt had {output.prompt_tokens} tokens, and its reference's {reference.prompt_tokens}"
    has_other_text = "text" in check.differing or ("reply" in check.differing and not output.other_choices)
    if has_other_text and output.whole_tokens and output.whole_tokens == reference.whole_tokens:
        return "its tokens are its reference's, and its text is not"
    if (
        output.ending == "length"
        and not output.other_choices
        and output.token_count not in (None, request.output_tokens, reference.token_count)
    ):
        return f"it was cut after {output.token_count} of {request.output_tokens} tokens"
    return None


def _gaps(
    sampling: Sampling,
    applied: float,
    output: Output,
    reference: Output,
    scorings: Sequence[ScoredSequence],
    allowed: float,
) -> tuple[Floats, list[str]]:
    """For each token, how far it is from what the server gives alone, and in what way. NaN where that is not known."""
    length = len(scorings[0].reading.tokens)
    margins, moved, bounded = np.full(length, np.nan), np.full(length, np.nan), np.zeros(length, bool)
    reported = LogprobReading.generated(output)
    for reading in (each.reading for each in scorings):
        ranked = choosable(reading.ids, reading.logprobs, (*reference.barred, *output.barred))
        # A token that is not listed lies at least as far down as the last that is.
        unlisted = np.isnan(reading.logprobs[:, 0])
        own = np.where(unlisted, np.where(np.isfinite(ranked), ranked, 0).min(axis=1), reading.logprobs[:, 0])
        lead = np.where(reading.usable, _below_the_choosable(sampling, ranked, own), np.nan)
        place = slice(reading.start, reading.end)
        margins[place] = np.fmin(margins[place], lead)
        bounded[place] = unlisted & (lead <= allowed) & (not sampling.temperature)
        if reported and len(reported.tokens) == length:
            moved = np.fmin(moved, shifts(reported, reading, applied))
    gaps = np.fmax(margins, moved / _SHIFT_TO_MARGIN)
    # Any token may be sampled, so only its log-probs show which distribution it came from.
    unknown = np.isnan(margins) | bounded
    if sampling.temperature and np.isnan(moved).sum() > min(output.excused_logprobs, length // 2):
        unknown |= np.isnan(moved)
    gaps[unknown & ~(gaps > allowed)] = np.nan
    what = "those that the sampler may choose" if sampling.temperature else "the likeliest"
    how = [
        f"lies {margin:.3g} nats below {what} when it is scored alone"
        if margin >= gap
        else f"had log-probs {shift:.3g} nats from those that it scores alone"
        for gap, margin, shift in zip(gaps, margins, moved, strict=True)
    ]
    return gaps, how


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


def without_markers(text: str | None) -> str:
    return _SPECIAL.sub("", text or "").strip()


def _spells(spelled: str, output: Output) -> bool:
    whole, text, reasoning = map(without_markers, (spelled, output.text, output.reasoning))
    added = Counter(_SPECIAL.findall(output.text or "")) - Counter(_SPECIAL.findall(spelled))
    if added.pop("\ufffd", 0) > _MAX_CUT_BYTES or added.keys() - {" "}:
        return False
    if output.tool_calls:
        return text in whole and reasoning in whole
    before = whole[: len(whole) - len(text)].strip()
    # A chat format may put words of its own between its special tokens, such as the name of a channel.
    has_format = reasoning in before and (bool(reasoning) or _SPECIAL.match(spelled.lstrip()) is not None)
    return whole.endswith(text) and (before == reasoning or has_format)
