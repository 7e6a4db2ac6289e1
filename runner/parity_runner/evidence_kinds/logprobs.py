"""The log-probs of the generated tokens."""

from typing import Any

from parity_runner.evidence_kinds.kind import EvidenceKind
from parity_runner.model.output import Output, first_difference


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
        return scored > 0 and scored + output.excused_logprobs >= (output.token_count or 0)

    def is_missing_from_stream(self, output: Output, *, timed: bool) -> bool:
        """A timed stream does not ask for them."""
        return not (timed or output.logprobs)

    def is_equal(self, reference: Output, output: Output, *, streamed: bool) -> bool:
        # A stream has no entry at all where a whole reply has a gap.
        return _given(reference) == _given(output) if streamed else reference.logprobs == output.logprobs

    def first_difference(self, reference: Output, output: Output, *, differs: bool) -> int | None:
        return first_difference(reference.logprobs or (), output.logprobs or ()) if differs else None


def _given(output: Output) -> list[float]:
    return [value for value in output.logprobs or () if value is not None]
