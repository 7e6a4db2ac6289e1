"""The table with a row for each arm: what it changed, and how it compares with itself and with its baseline."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from parity_runner.base.wording import literal, shortened
from parity_runner.formats.answer import ArmRow
from parity_runner.formats.distance import Distance
from parity_runner.formats.header import StoredArm, StoredSpec
from parity_runner.formats.summary import ArmResult, CellResult, Comparison, Count, Summary
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.report.distance import number
from parity_runner.report.ratios import with_bounds
from parity_runner.report.tables import NOT_MEASURED

RESULT = "result"

_MAX_CHANGE_LENGTH = 400
_BASELINE = "baseline"
_RELATIVE = ("differ from baseline", "distance (KL)", "latency ratio")


@dataclass(frozen=True)
class _Column:
    legend: str
    reasons: tuple[Reason, ...]
    """A failure for one of these reasons highlights the column."""


_COLUMNS = {
    "differ under load": _Column(
        "Under load: batched outputs unlike those of the same request run alone.",
        (Reason.BATCH_DEPENDENT, Reason.CORRUPTED, Reason.MORE_MISMATCHES),
    ),
    "differ alone": _Column(
        "Alone: unbatched outputs that changed when repeated, cached or streamed.",
        (Reason.NOT_REPEATABLE, Reason.CACHE_DEPENDENT, Reason.PREFILL_DECODE_DIFFER, Reason.STREAM_DIFFERS),
    ),
    "invalid replies": _Column("", (Reason.INVALID_OUTPUT,)),
    "failed requests": _Column("", (Reason.REQUEST_ERRORS, Reason.SERVER_CRASHED)),
    "differ from baseline": _Column("From baseline: unbatched outputs unlike the baseline's.", (Reason.ARMS_DIFFER,)),
    "right answers": _Column("", (Reason.QUALITY_DROPPED,)),
    "distance (KL)": _Column("KL: nats per token.", (Reason.TOO_FAR,)),
    "latency ratio": _Column("Latency: 2 is twice the baseline's, and ~ is rough.", (Reason.SLOWER,)),
}


class ArmEvidence:
    """One arm's share of a summary."""

    def __init__(self, spec: StoredSpec, summary: Summary, arm: ArmResult) -> None:
        self.arm, self.name = arm, arm.name
        self.cells = [each for each in summary.cells if each.arm == arm.name]
        self.findings = [each for each in summary.findings if each.arm == arm.name]
        failed = summary.reasons if summary.verdict is Verdict.FAIL else ()
        self.failures = [each for each in self.findings if each.gating and each.reason in failed]
        self.blocks = [each for each in summary.blocks if each.arm == arm.name]
        self._comparisons = [each for each in summary.comparisons if each.arm == arm.name]
        self._first = spec.arm_names[0]
        peers = [earlier for earlier, later in spec.agreeing_pairs if later == arm.name] or [self._first]
        unlike = [each for each in peers if _references(summary, arm.name, each).mismatches]
        if unlike and _references(summary, arm.name, peers[0]).checks:
            # A finding belongs to the later arm of a pair, even if it is the earlier one that left the baseline.
            group = (later for earlier, later in spec.agreeing_pairs if earlier == peers[0])
            strays = {each for each in group if _references(summary, each, peers[0]).mismatches}
            unlike = [each for each in unlike if each not in strays]
            if not unlike:
                self.failures = [each for each in self.failures if each.reason != Reason.ARMS_DIFFER]
        self.baseline = (unlike or peers)[0]
        """The first arm that it fails against; else the first that it must agree with; else the spec's first arm."""
        self._timed_against = self._first if spec.gates.max_slowdown else peers[0]

    @property
    def is_reproduced(self) -> bool:
        return any(each.reason == self.arm.expect for each in self.findings)

    @property
    def under_load(self) -> Count:
        return total(each.outputs for each in self._compared if each.concurrency > 1)

    @property
    def alone(self) -> Count:
        return total(each.outputs for each in self._compared if each.concurrency == 1)

    @property
    def invalid(self) -> Count:
        return total(each.validity for each in self.cells)

    @property
    def from_baseline(self) -> Count:
        return total(each.references for each in self.against(self.baseline))

    @property
    def distance(self) -> Distance | None:
        """One that is beyond its limit, or else the largest."""
        found = [each.distance for each in self._comparisons if each.distance]
        return max(found, key=lambda each: (each.outcome == "TooFar", each.kl.estimate if each.kl else 0), default=None)

    @property
    def timings(self) -> list[Comparison]:
        return [each for each in self.against(self._timed_against) if each.latency_ratio]

    @property
    def latency_ratio(self) -> float | None:
        """Over all workloads."""
        return geometric_mean(each.latency_ratio or 1 for each in self.timings) if self.timings else None

    def against(self, other: str) -> list[Comparison]:
        return [each for each in self._comparisons if each.against == other != self.name]

    @property
    def _compared(self) -> list[CellResult]:
        """A cell whose replies were only checked by rules has no references to differ from."""
        return [each for each in self.cells if each.counts.keys() != {"validity"}]

    def figures(self) -> dict[str, str | None]:
        """Keyed by column, with None where this arm has no figure."""
        distance, timings = self.distance, self.timings
        from_baseline = share(self.from_baseline)
        if from_baseline and self.baseline != self._first:
            from_baseline += f" ({self.baseline})"
        bounds = timings[0].shown_latency_bounds if len(timings) == 1 else None
        latency = with_bounds(ratio, bounds) if (ratio := self.latency_ratio) else None
        scores = [next(iter(each.scores.values())) for each in self.cells if each.scores and each.concurrency == 1]
        right_answers = f"{sum(each.passed for each in scores):,} of {sum(each.total for each in scores):,}"
        return {
            "differ under load": share(self.under_load),
            "differ alone": share(self.alone),
            "invalid replies": share(self.invalid),
            "failed requests": f"{self.arm.errors:,}",
            "differ from baseline": from_baseline,
            "right answers": right_answers if scores else None,
            "distance (KL)": number(distance.kl.estimate) if distance and distance.kl else None,
            "latency ratio": latency,
        }


def total(counts: Iterable[Count | None]) -> Count:
    found = [each for each in counts if each]
    return Count(checks=sum(each.checks for each in found), mismatches=sum(each.mismatches for each in found))


def _references(summary: Summary, arm: str, other: str) -> Count:
    return total(each.references for each in summary.comparisons if each.arm == arm != other == each.against)


def share(count: Count) -> str | None:
    return f"{count.mismatches:,} of {count.checks:,}" if count.checks else None


def evidence_by_arm(spec: StoredSpec, summary: Summary) -> list[ArmEvidence]:
    return [ArmEvidence(spec, summary, arm) for arm in summary.arms]


def arm_table(spec: StoredSpec, summary: Summary) -> tuple[list[str], list[ArmRow], str]:
    """The columns that say something, the rows, and a legend."""
    arms = evidence_by_arm(spec, summary)
    figures = [each.figures() for each in arms]
    has_another_count = any(each.under_load.checks or each.distance for each in arms) or bool(summary.reasons)
    is_hidden = {
        # Beside a lone server's crash, a clean count would reassure.
        "differ under load": summary.reasons == [Reason.SERVER_CRASHED] and not (arms[1:] or summary.totals.mismatches),
        "differ alone": has_another_count and not any(e.alone.mismatches for e in arms),
        "invalid replies": any(e.under_load.checks for e in arms) and not any(e.invalid.mismatches for e in arms),
        "failed requests": not summary.totals.errors,
    }
    columns = [name for name in _COLUMNS if any(each[name] for each in figures) and not is_hidden.get(name)]
    changes = changes_of(spec.arms)
    rows = []
    for arm, own in zip(arms, figures, strict=True):
        failed = {each.reason for each in arm.failures}
        is_baseline = arm is arms[0] and len(arms) > 1
        rows.append(
            ArmRow(
                name=arm.name,
                change=changes.get(arm.name, ""),
                result=_result(arm, summary),
                figures=[own[n] or (_BASELINE if is_baseline and n in _RELATIVE else NOT_MEASURED) for n in columns],
                alarming=[RESULT] * bool(failed) + [name for name in columns if failed & set(_COLUMNS[name].reasons)],
            )
        )
    return columns, rows, " ".join(filter(None, (_COLUMNS[name].legend for name in columns)))


def _result(arm: ArmEvidence, summary: Summary) -> str:
    """An arm is said to pass only if the experiment's verdict is Pass."""
    if arm.failures:
        return "crashed" if any(each.reason == Reason.SERVER_CRASHED for each in arm.failures) else "fails"
    if arm.arm.expect == "Observe":
        return "observed"
    if arm.is_reproduced:
        return "fails (expected)"
    if summary.verdict is Verdict.PASS:
        return "passes"
    doubts = (each for each in summary.findings if each.gating and each.arm in (None, arm.name))
    return "not proven" if any(doubts) or not arm.arm.gating else "no fault seen"


def changes_of(arms: Sequence[StoredArm]) -> dict[str, str]:
    """Each arm's settings, without those that all arms share."""
    settings = {arm.name: [*_settings(arm)] for arm in arms}
    shared = set.intersection(*map(set, settings.values())) if arms[1:] else set()
    if all(shared >= set(own) for own in settings.values()):
        shared = set()  # They differ in order at most, and that can matter.
    return {
        name: shortened(literal(" ".join(each for each in own if each not in shared)), _MAX_CHANGE_LENGTH)
        for name, own in settings.items()
    }


def _settings(arm: StoredArm) -> Iterator[str]:
    named = {"url": arm.url, "engine": arm.engine, "image": arm.image, "model": arm.model}
    yield from (f"{field}: {value}" for field, value in named.items() if value)
    yield from (each.name + ("" if each.value is None else f"={shlex.quote(each.value)}") for each in arm.env)
    flag: list[str] = []
    for word in (*(arm.command or ()), *arm.args):
        if flag and word.startswith("-"):
            yield shlex.join(flag)
            flag = []
        flag.append(word)
    if flag:
        yield shlex.join(flag)
    if arm.pod_template:
        yield f"podTemplate: {json.dumps(arm.pod_template, separators=(',', ':'))}"
