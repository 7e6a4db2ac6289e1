"""Tells rounding from corruption: an output that is scored again must stay within the server's own noise."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Literal

import numpy as np

from parity_runner.analysis.evidence.readings import Floats, LogprobReading
from parity_runner.analysis.evidence.rescoring import RescoringEvidence, ScoredSequence, applied_temperature, shifts
from parity_runner.analysis.evidence.token_gaps import SHIFT_TO_MARGIN, TokenGaps, token_gaps
from parity_runner.formats.mismatch import Rescored
from parity_runner.model import embeddings
from parity_runner.model.garbage import why_broken
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.waves import Request
from parity_runner.request_kinds.continuation import digest_of

_TIMES_THE_NOISE = 5
"""On real vLLM, SGLang and llama-server, the largest margin of a sound output was about twice the noise."""
_MIN_ALLOWED = 0.15
"""One step of a bfloat16 logit from 16 to 32 is 0.125."""
_USUAL_NOISE = 0.5
_MAX_NOISE = 1.25
"""More than the usual counts as rounding only if lone requests show it too, and more than this never does."""
BEYOND_ANY_NOISE = _TIMES_THE_NOISE * _MAX_NOISE
_MIN_NOISE_REQUESTS = 3
_MIN_SURPRISE = 3
"""In nats per divergence. A sampler that ignores its seed gives about 1."""
_MAX_UNEXPLAINED = 100
"""So a sound server is doubted in at most about one run in 100."""
_MAX_CUT_BYTES = 3
_SEVERITY = {"Rounding": 0, "Unjudged": 1, "Corrupted": 2}
_SPECIAL = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,40}\]|\ufffd| (?=[.,!?']|n't)")
"""What a reply and /detokenize may write differently: special tokens, a cut character, and a tidied space."""

_Verdict = Literal["Rounding", "Unjudged", "Corrupted"]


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
        if not (start := self._start_that_scored(reference, output)):
            return Rescored(verdict="Unjudged", cause=self._why_unscored())
        found, of_reference = (_of_one_output(request, each, reference, start, noise) for each in (output, reference))
        if in_a_prompt := _of_a_gap_in_a_prompt(check, found, noise):
            return in_a_prompt
        if _SEVERITY[of_reference.verdict] > _SEVERITY[found.verdict]:
            return of_reference.model_copy(update={"cause": f"in its reference, {of_reference.cause}"})
        if found.verdict == "Rounding" and request.sampling.temperature and reference.text != output.text:
            return self._of_seeds(found, reference, output)
        return found

    def _start_that_scored(self, reference: Output, output: Output) -> RescoringEvidence | None:
        """One start must account for both, or two with different weights would each vouch for their own."""
        digests = {digest_of(output), digest_of(reference)}
        return next((each for each in self._every if digests <= each.scorings.keys()), None)

    def _why_unscored(self) -> str:
        causes = (f"the server did not score it: {each.why_unscored}" for each in self._every if each.why_unscored)
        return next(causes, "it was not scored, which takes token IDs and an engine that can")

    def _of_seeds(self, found: Rescored, reference: Output, output: Output) -> Rescored:
        """It is a sample of the right distribution. That leaves open whether it was drawn with the right seed."""
        old, new = LogprobReading.generated(reference), LogprobReading.generated(output)
        if old and new and not np.array_equal(old.tokens, new.tokens):
            moved = shifts(new, old)[: old.reach(new)]
            if np.isfinite(moved).all() and not moved.any():
                cause = f"the same seed and the same log-probs gave another token {len(moved) - 1}"
                return found.model_copy(update={"verdict": "Corrupted", "cause": cause, "token": len(moved) - 1})
        divergences = sum(each.divergences for each in self._every)
        if sum(each.surprise for each in self._every) < _MIN_SURPRISE * divergences:
            cause = "samples under load leave their references about as soon as those of another seed would"
            return found.model_copy(update={"verdict": "Unjudged", "cause": cause})
        if divergences > _MAX_UNEXPLAINED * sum(each.explained for each in self._every):
            cause = "samples under load leave their references far more often than their log-probs' movement explains"
            return found.model_copy(update={"verdict": "Unjudged", "cause": cause})
        return found


def _of_one_output(
    request: Request, output: Output, reference: Output, start: RescoringEvidence, noise: Noise
) -> Rescored:
    """Goes by its worst token. The reference is judged this way too."""
    scorings = start.scorings[digest_of(output)]
    applied = applied_temperature(reference, start.scorings[digest_of(reference)], request.sampling.temperature)
    gaps = token_gaps(request.sampling, output, reference, scorings, applied_temperature=applied, allowed=noise.allowed)
    worst, gap = gaps.largest()

    def found(verdict: _Verdict, cause: str | None) -> Rescored:
        return Rescored(verdict=verdict, cause=cause, gap=_short(gap), token=worst, allowed=_short(noise.allowed))

    # Tokens that were made from its text may not be the ones that the model chose.
    has_ids = output.whole_tokens is not None
    if gap > noise.allowed:
        cause = f"token {worst} {gaps.in_words(worst)}, and the server's noise allows {noise.allowed:.2g}"
        if gap > noise.conceivable and has_ids:
            return found("Corrupted", cause)
        why_unsure = "that noise is too uncertain" if output.whole_tokens else "it came without its token IDs"
        return found("Unjudged", f"{cause}, but {why_unsure}")
    if output.text is not None and scorings[0].spelled is not None and not _spells(scorings[0].spelled, output):
        return found("Corrupted" if has_ids else "Unjudged", "its text is not what its tokens spell")
    if doubt := next(_doubts(output, reference, scorings[0], gaps, noise), None):
        return found("Unjudged", doubt)
    return found("Rounding", None)


def _doubts(output: Output, reference: Output, scored: ScoredSequence, gaps: TokenGaps, noise: Noise) -> Iterator[str]:
    """Why an output with no gap beyond the noise may still be no rounding."""
    tokens = scored.reading.tokens.tolist()
    if output.text is not None and scored.spelled is None:
        yield "the server would not spell its tokens"
    if not _is_subsequence(output.tokens or (), tokens):
        yield "its token IDs are not those of its text"
    if np.isnan(gaps.sizes).any():
        yield "some of its tokens could not be scored"
    if output.ending == reference.ending == "stop" and tokens[-1:] != (reference.whole_tokens or tokens)[-1:]:
        yield "it ends with another token than its reference"
    if output.ending == "stop" and not (output.whole_tokens or reference.ending == "stop"):
        yield "nothing shows that it ended where the model would"
    if noise.seen > noise.limit:
        yield f"log-probs move by {noise.seen:.2g} nats, which is more than rounding gives"


def _is_subsequence(part: Iterable[int], whole: Iterable[int]) -> bool:
    remaining = iter(whole)
    return all(each in remaining for each in part)


def _of_a_gap_in_a_prompt(check: CheckResult, found: Rescored, noise: Noise) -> Rescored | None:
    """The check itself scored a sequence that was fed back. Its gap counts if it is beyond the noise and `found`."""
    if not check.largest_gap:
        return None
    shift, token = check.largest_gap
    gap = shift / SHIFT_TO_MARGIN
    if gap > max(noise.allowed, found.gap or 0):
        cause = f"token {token} scored {shift:.3g} nats otherwise in a prompt, and the noise allows {noise.allowed:.2g}"
        verdict: _Verdict = "Corrupted" if gap > noise.conceivable else "Unjudged"
        return Rescored(verdict=verdict, cause=cause, gap=_short(gap), token=token, allowed=found.allowed)
    return None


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
    if broken := [cause for each in (output, reference) if (cause := why_broken(each))]:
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
