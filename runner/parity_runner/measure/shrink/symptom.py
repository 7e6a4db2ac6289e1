"""What a case must go on showing while it is made smaller."""

import re
from dataclasses import dataclass
from typing import Self

from parity_runner.analysis.evidence.damage import why_damaged
from parity_runner.formats.shrink import SymptomKind
from parity_runner.model import embeddings
from parity_runner.model.output import CheckResult, Output, first_difference
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Request, Rule, Validator
from parity_runner.workloads.api_rules import broken_promise

MIN_GROSS_NATS = 1.0
_QUOTED_OR_NUMBER = re.compile(r"'.*'|\".*\"|\d[\d,.e-]*|s\b")


@dataclass(frozen=True)
class Symptom:
    reason: Reason
    kind: SymptomKind
    cause: str = ""
    """What an error or a broken rule says, without what varies."""
    nats: float = MIN_GROSS_NATS
    """For damage: more than the server's rounding can move a log-prob."""
    corrupted: str | None = None
    """For damage: the text that scoring has shown to be more than rounding."""

    @classmethod
    def of_error(cls, failed: Output) -> Self:
        return cls(Reason.REQUEST_ERRORS, "error", _of_error(failed))

    @classmethod
    def of_invalid(cls, reason: Reason, check: CheckResult) -> Self:
        return cls(reason, "invalid", _general(check.problem or check.detail or ""))

    @property
    def compares(self) -> bool:
        return self.kind in ("differs", "damaged")

    def watches(self, request: Request) -> bool:
        """Whether it can show in that request's reply."""
        if self.kind in ("crash", "error"):
            return self.kind == "crash" or not request.timing.hangs_up
        return not request.timing.hangs_up and (request.check == "reference" if self.compares else bool(request.check))

    def is_error(self, output: Output) -> bool:
        return self.kind == "error" and bool(output.error) and _of_error(output) == self.cause

    def broken_rule(self, request: Request, output: Output, sources: list[Output]) -> CheckResult | None:
        """Only if it is the same rule."""
        rule = request.check
        problem = rule.why_invalid(request, output) if isinstance(rule, Rule) else broken_promise(request, output)
        if isinstance(rule, Validator) and not problem:
            problem = rule.check(output, None).problem
        check = CheckResult(("validity",), ("validity",), problem=problem)
        if request.relation and not problem:
            check = request.relation.check(request, output, sources)
        said = check.problem or check.detail
        return check if said and _general(said) == self.cause else None

    def is_shown_by(self, check: CheckResult, request: Request, reference: Output, output: Output) -> bool:
        if self.kind == "differs" or not check.differing:
            return bool(check.differing)
        if pairs := [*zip(reference.embeddings or (), output.embeddings or (), strict=False)]:
            return any(embeddings.closeness(*pair) < embeddings.DAMAGED for pair in pairs)
        is_known_corrupted = bool(self.corrupted) and output.text == self.corrupted and output.text != reference.text
        if is_known_corrupted or why_damaged(output, reference, ()):
            return True
        is_aligned = bool(reference.whole_tokens and output.whole_tokens) or reference.text == output.text
        if not is_aligned:
            return False
        diverges_at = first_difference(reference.whole_tokens or (), output.whole_tokens or ())
        # A sample may turn on the slightest change, and so may a greedy token that led by little.
        if not request.sampling.temperature and diverges_at in self.confident_tokens(reference):
            return True
        scores = [*zip(reference.logprobs or (), output.logprobs or (), strict=False)][:diverges_at]
        return any(old is not None and new is not None and abs(old - new) > self.nats for old, new in scores)

    def confident_tokens(self, reference: Output) -> list[int]:
        """Those that no rounding can turn."""
        return [at for at, margin in enumerate(reference.margins or ()) if (margin or 0) > self.nats]


def _of_error(failed: Output) -> str:
    """An HTTP error's own message follows its status."""
    message = (failed.error or "").removeprefix(f"HTTP {failed.status}: ")
    return f"{failed.status} {_general(message)}"


def _general(words: str) -> str:
    """Details follow a colon, and quotations, numbers and plurals vary."""
    return _QUOTED_OR_NUMBER.sub("", words).partition(":")[0]
