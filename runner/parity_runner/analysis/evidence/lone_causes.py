"""What the requests that differed alone say of the cause of each mismatch.

One wave only suggests a reason. It takes all of a workload's lone outputs to tell a fault of streams or of the cache
from one of the whole server, and to clear the load of a difference that shows without it too.
"""

from collections.abc import Sequence
from dataclasses import replace

from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.model.verdict import Reason


class LoneCauses:
    """For all the failed checks of one workload in one attempt."""

    def __init__(self, failed: Sequence[FailedCheck]) -> None:
        alone = [each for each in failed if each.alone]
        self._streamed = [each for each in alone if each.mismatch.streamed]
        self._has_lone_stream = any(each.wave.width == 1 for each in self._streamed)
        self._of_unstreamed = _Explanations([each for each in alone if not each.mismatch.streamed])
        self._of_cache_hits = _Explanations(
            [each for each in failed if each.wave.cache == "Kept" and each.wave.is_lone]
        )
        self.unstable = {
            each.mismatch.request: each.mismatch.reason
            for each in alone
            if each.mismatch.reason is not Reason.STREAM_DIFFERS
        }
        """The requests that differed from themselves when they ran alone, each with its reason."""

    def corrected(self, failed: FailedCheck, *, is_generated: bool) -> FailedCheck:
        """With the reason that the other lone outputs give it, where that is not the one that its wave suggested."""
        found, unstreamed = failed.mismatch, self._of_unstreamed.reasons_for(failed)
        is_lone_stream = failed.alone and found.streamed and self._has_lone_stream
        if is_lone_stream and not unstreamed and failed.rounding_verdict != "Rounding":
            return _with_reason(failed, Reason.STREAM_DIFFERS)
        if is_generated and found.reason is Reason.CACHE_DEPENDENT and Reason.NOT_REPEATABLE in unstreamed:
            return _with_reason(failed, Reason.NOT_REPEATABLE)
        return failed

    def reason_without_load(self, failed: FailedCheck) -> Reason | None:
        """The reason of the lone mismatch that accounts for this one, if any does."""
        found = failed.mismatch
        if failed.breaks_relation:
            return next(filter(None, map(self.unstable.get, (found.request, *failed.request.sources))), None)
        if failed.alone or found.reason not in (Reason.BATCH_DEPENDENT, Reason.CACHE_DEPENDENT):
            return None
        if found.request in self.unstable:
            return self.unstable[found.request]
        if found.streamed and self._streamed:
            return self._streamed[0].mismatch.reason
        shared_the_cache = failed.wave.cache == "Kept" and not failed.wave.is_lone
        if shared_the_cache and Reason.CACHE_DEPENDENT in self._of_cache_hits.reasons_for(failed):
            return Reason.CACHE_DEPENDENT
        return None


class _Explanations:
    """The reasons of some lone mismatches."""

    def __init__(self, lone: Sequence[FailedCheck]) -> None:
        self._every = {each.mismatch.reason for each in lone}
        self._beyond_rounding = {each.mismatch.reason for each in lone if each.rounding_verdict != "Rounding"}

    def reasons_for(self, failed: FailedCheck) -> set[Reason]:
        """That a server rounds differently each time does not explain what no rounding can do."""
        return self._beyond_rounding if failed.rounding_verdict == "Corrupted" else self._every


def _with_reason(failed: FailedCheck, reason: Reason) -> FailedCheck:
    if failed.mismatch.reason is reason:
        return failed
    return replace(failed, mismatch=failed.mismatch.model_copy(update={"reason": reason}))
