"""An output that failed its check, and the reason that its own wave suggests."""

from dataclasses import dataclass

from parity_runner.analysis.checker import CheckedOutput
from parity_runner.analysis.evidence.cache_hits import is_proven_hit
from parity_runner.formats.mismatch import Mismatch
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Grader, Request, Validator, Wave


@dataclass(frozen=True, kw_only=True)
class FailedCheck:
    mismatch: Mismatch
    check: CheckResult
    request: Request
    wave: Wave
    alone: bool = False
    """It differed with no load and no wanted cache hit."""
    damage: str | None = None
    """Why no rounding can have caused it, under load."""
    looks_damaged: bool = False
    had_cache_hit: bool = False
    outputs: tuple[Output, Output] | None = None
    """The reference and the output, kept until they are judged for rounding."""
    breaks_relation: bool = False
    preempted: bool = False
    """Whether the server preempted some request of its wave."""

    @property
    def rounding_verdict(self) -> str | None:
        return self.mismatch.rescored.verdict if self.mismatch.rescored else None


def reason_for(checked: CheckedOutput) -> Reason:
    rule, record = checked.request.check, checked.record
    if isinstance(rule, Validator):
        return rule.reason
    if isinstance(rule, Grader) or not checked.reference:
        # If it broke no rule, its marks changed under load or it broke a relation. A list is a batch.
        return Reason.INVALID_OUTPUT if checked.result.problem else Reason.BATCH_DEPENDENT
    if is_proven_hit(record) or (record.cache == "Kept" and record.wave.is_lone):
        return Reason.CACHE_DEPENDENT
    if record.wave.width > 1 and not _differs_before_release(checked):
        return Reason.BATCH_DEPENDENT
    return Reason.NOT_REPEATABLE


def _differs_before_release(checked: CheckedOutput) -> bool:
    """Whether it differed while all the others of its wave were still held back. A stream with gaps cannot tell."""
    token, output = checked.result.token, checked.output
    others = [each.release_at or 0 for each in checked.record.requests if each is not checked.request]
    return token is not None and token < min(others, default=0) and len(output.tokens or ()) == output.token_count
