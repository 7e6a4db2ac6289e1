"""The log-probs of the generated tokens."""

from collections.abc import Sequence
from typing import Any

from parity_runner.evidence_kinds.kind import EvidenceKind
from parity_runner.model.garbage import MIN_DISTINCT_VALUES
from parity_runner.model.output import Output, bits, first_difference


class Logprobs(EvidenceKind):
    name = "logprobs"
    label = "log-probs"
    needs_logprobs = True
    is_bitwise = True
    replaced_when_timed_by = "text"
    unit = "token"

    def value(self, output: Output) -> Any:
        return output.logprobs

    def is_present(self, output: Output) -> bool:
        scored = len(_given(output))
        ended_at_once = output.token_count == 0 and not (output.text or output.tokens)
        return ended_at_once or (scored > 0 and scored + output.excused_logprobs >= (output.token_count or 0))

    def is_missing_from_stream(self, output: Output, *, timed: bool) -> bool:
        """A timed stream does not ask for them."""
        return not (timed or output.logprobs)

    def is_equal(self, reference: Output, output: Output, *, streamed: bool) -> bool:
        # A stream has no entry at all where a whole reply has a gap.
        one, other = (_given(each) if streamed else each.logprobs for each in (reference, output))
        return bits(one) == bits(other)

    def first_difference(self, reference: Output, output: Output, *, differs: bool) -> int | None:
        return first_difference(bits(reference.logprobs), bits(output.logprobs)) if differs else None

    def why_degenerate(self, references: Sequence[Output]) -> str | None:
        scores = [*{each.input_sha256: tuple(_given(each)) for each in references if self.is_present(each)}.values()]
        values = {value for each in scores for value in each}
        fix = "so they could not show a fault; check that the server computes them"
        if sum(map(len, scores)) < MIN_DISTINCT_VALUES:
            return None
        if len(values) == 1:
            return f"every log-prob is {values.pop():g}, {fix}"
        if len(scores) > 1 and len(set(scores)) == 1:
            return f"{len(scores):,} different prompts got the same log-probs, {fix}"
        return None

    def why_empty(self, references: Sequence[Output]) -> str | None:
        if references and not any(output.logprobs for output in references):
            return "no reference has a log-prob; use prompts that the model continues, or take logprobs out of compare"
        return None


def _given(output: Output) -> list[float]:
    return [value for value in output.logprobs or () if value is not None]
