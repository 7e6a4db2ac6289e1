"""The result of an experiment, as summary.json holds it. None means not measured, and is never 0."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible
from parity_runner.evidence_kinds.kind import Unit
from parity_runner.formats.distance import Distance, Interval
from parity_runner.formats.fields import FORMAT_VERSION, StoredReason, Wording
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import Provenance, StoredOutcome
from parity_runner.model.capabilities import Feature
from parity_runner.model.verdict import UnknownReason, Verdict
from parity_runner.spec.gates import Metric

ANALYSIS_VERSION = 4
"""Raise this when the same records give other findings or figures. Wording does not count, nor does a new field that
keeps its default for earlier records. Every new field needs a default, so that earlier summaries still open."""

StoredMetric = Annotated[Metric, Extensible()]
OWN_COUNTS = ("tokens", "text", "logprobs", "bytes", "validity")
MIN_BLOCKS_TO_SHOW = 8
_WIDEST_TO_SHOW = 4


def shown_bounds(low: float | None, high: float | None, blocks: int) -> tuple[float, float] | None:
    """A time ratio's interval, unless printing it would mislead or say nothing.

    One round leaves a single degree of freedom. Its interval covers as often as it claims, so a gate may use it, but by
    chance it is anything from a hair's width to many orders of magnitude.
    """
    if low is None or high is None or blocks < MIN_BLOCKS_TO_SHOW or high > _WIDEST_TO_SHOW * low:
        return None
    return low, high


class Finding(Document):
    reason: StoredReason
    """The kind of fault or doubt, such as `BatchDependent`."""
    arm: str | None = None
    """None if it is not about one arm."""
    workload: str | None = None
    """None if it is not about one workload."""
    cell: str | None = None
    """None if it is not about one cell."""
    gating: bool = True
    """Whether it counts towards the verdict."""
    message: Wording
    """What was seen, and where."""


class Count(Document):
    checks: int
    """How many outputs were checked."""
    mismatches: int
    """How many of those failed the check."""


class FirstDivergence(Document):
    min: int
    """The lowest zero-based index at which two outputs differ, or the shorter length if one is a prefix of the other.
    Where only log-probs differ, it is about those."""
    p50: int
    """The median of those indexes."""
    unit: Annotated[Unit, Extensible()]
    """Characters where there are no token IDs."""


class Quantiles(Document):
    p50: float | None
    """The median."""
    p99: float | None
    """It needs 100 samples."""


class Score(Document):
    passed: int
    """Replies that had the mark."""
    total: int
    """Replies that were graded."""


class Flip(Document):
    request: str
    """The request's key."""
    mark: str
    """The mark that changed."""
    alone: bool
    """Whether the item had the mark when it ran alone."""


class ScoreTest(Document):
    """One mark in one cell, compared item by item. An item counts once, however often it was asked."""

    arm: str
    """The arm's name."""
    workload: str
    """The workload's name."""
    cell: str
    """The cell's ID."""
    against: str | None
    """The baseline, or None for the same arm's lone replies."""
    mark: str
    """What a reply was graded on, such as `answer` or `format`."""
    items: int
    """How many items were compared."""
    before: float
    """How many items had the mark on the side that it is compared with, as a mean over blocks and waves."""
    after: float
    """The same for this arm and cell."""
    lost: int
    """Items that had the mark less often than on the other side."""
    gained: int
    """Items that had it more often."""
    p: float
    """Of McNemar's exact test, two-sided."""
    missed_drop: float | None
    """Unless a drop was shown: the share of items by which the score could have fallen, with 95% confidence."""
    statement: Wording
    """The test's result in words."""


class FailingReply(Document):
    """Long texts are shortened: a question to its start, and a reply to its end."""

    arm: str
    """The arm's name."""
    workload: str
    """The workload's name."""
    cell: str
    """The cell's ID."""
    request: str
    """The request's key."""
    mark: str
    """The mark that the reply lacks."""
    question: str
    """Its first 600 characters."""
    expected: str
    """The right answer."""
    reply: str
    """Its last 400 characters."""
    was_cut: bool
    """Whether the reply ended at maxTokens."""
    against: str | None = None
    """The arm that it is compared with, or None for the same arm's lone reply."""
    other_reply: str | None = None
    """One that had the mark: of the arm `against`, or else the same arm's lone one. None if `reply` is a lone one that
    is shown only for being wrong."""


class Stretch(Document):
    first: int
    """The first position of this quarter of the output."""
    last: int
    """Its last position."""
    p50: float
    """The median seconds per token there."""


class Measures(Document):
    achieved_concurrency: int | None
    """The largest batch that the checked waves were shown to reach on one engine."""
    timed_concurrency: int | None
    """The same for the timed waves."""
    errors: int
    """Requests that failed."""
    outputs: Count
    """Outputs compared with their reference, and those that differed in any compared way."""
    tokens: Count | None
    """The checks of token IDs."""
    text: Count | None
    """The checks of text."""
    logprobs: Count | None
    """The checks of log-probs, bit by bit."""
    bytes: Count | None
    """The checks of binary replies."""
    validity: Count | None
    """Replies that were checked by a rule, such as a schema."""
    other_evidence: dict[str, Count] = Field(default_factory=dict)
    """The kinds of evidence that have no field of their own, such as the whole `reply`."""
    scores: dict[str, Score] | None
    """By mark, over all blocks and waves."""
    flipped: list[Flip] | None
    """The items whose mark changed under load."""
    distinct_outputs: dict[str, int] | None
    """By request, the most distinct outputs among one block's reference and checked waves. Of more than 16 requests,
    only those with several."""
    landed_at: list[int | None] | None
    """For each intruder, how many of the target's tokens arrived before its own. None if the target had finished."""
    seconds_per_token: list[Stretch] | None
    """The pace in each quarter of the output. It needs streams of at least 9 events with token counts."""
    first_divergence: FirstDivergence | None
    """How early the mismatching outputs left their references."""
    ttft_seconds: Quantiles
    """From the send to the first event that carries a token. A role is no token; reasoning and tool calls are."""
    tpot_seconds: Quantiles
    """From that event to the last token, divided by the tokens that came after it."""
    latency_seconds: Quantiles
    """From the send to the last byte."""
    event_gap_seconds: Quantiles
    """Between two events, each of which may carry several tokens."""
    output_tokens_per_second: float | None
    """Tokens over the time that the timed waves took."""
    client_lag_seconds: float | None = None
    """The longest that the client's own event loop was held up in a timed wave."""
    arrival_delay_seconds: Quantiles | None = None
    """How late the requests with a time of their own were sent, counted from the least late of their wave."""
    client_bound: list[StoredMetric] = Field(default_factory=list)
    """The metrics whose median the client's stalls could have moved by more than 5%, in some block."""

    @property
    def counts(self) -> dict[str, Count]:
        """By each kind of evidence that was checked, and `validity`."""
        own = {name: getattr(self, name) for name in OWN_COUNTS}
        return {name: count for name, count in own.items() if count} | self.other_evidence


class BlockMeasures(Measures):
    index: int
    """The block's place in the plan, from 0."""
    attempt: int
    """Which try at the block this was, from 0."""


class CellIdentity(Document):
    id: str
    """The workload's name and the cell's settings, such as `matrix/in16-out12-c4`."""
    workload: str
    """The workload's name."""
    arm: str
    """The arm's name."""
    params: dict[str, Any]
    """The workload's settings for this cell."""
    concurrency: int
    """What was asked for."""
    concurrency_reached: bool | None
    """Whether the server was shown to reach that. None if it is not known, or not required."""


class CellResult(Measures, CellIdentity):
    per_block: list[BlockMeasures]
    """The same measures for each attempt."""


class BlockResult(Document):
    index: int
    """The block's place in the plan, from 0."""
    round: int
    """The round that it belongs to."""
    attempt: int
    """Which try at the block this was, from 0."""
    series: int
    """How often the experiment had started over, on another device."""
    arm: str
    """The arm that it started."""
    node: str | None
    """Where the server ran."""
    devices: list[str]
    """The IDs of the server's devices."""
    outcome: StoredOutcome
    """How the attempt ended."""
    message: Wording
    """Why, if it was not complete."""
    started_at: str
    """In RFC 3339."""
    ended_at: str | None
    """None if no end was recorded."""
    provenance: Provenance | None
    """What ran. None if the attempt ended before that was known."""


class Exercised(Document):
    """Whether the load was shown to reach one part of the engine. What was not shown, a Pass does not cover."""

    feature: Annotated[Feature, Extensible()]
    """The part of the engine."""
    shown: bool
    """Whether it was shown to take part."""
    detail: Wording | None
    """How much it took part, or why that was not shown."""
    largest_batch: int | None = None
    """For batching: on one engine."""
    engines: int | None = None
    """For batching: how many data-parallel engines the server has."""


class Covered(Document):
    """One route or field of the API, or one part of a reply, in the workloads that compare whole replies."""

    feature: Wording
    """Its name, such as `chat` or `logit_bias`."""
    checks: int
    """0 if it was tried and is not covered: the server refused or ignored it, or the run ended first."""
    detail: Wording | None = None
    """What the server said when it refused it."""


class ArmResult(Document):
    name: str
    """As in the spec."""
    expect: str
    """As in the spec: `Exact`, `Observe`, or the reason that it should show."""
    gating: bool
    """Whether its Fail findings fail the experiment."""
    checks: int
    """Outputs that were checked, over all its cells."""
    mismatches: int
    """Those that differed from their reference, or broke a rule."""
    errors: int
    """Requests that failed."""
    loaded_waves: int
    """How many waves under load `missed_fault_rate` rests on."""
    missed_fault_rate: float | None
    """With no mismatch: the share of waves that a fault could hit and still go unseen one time in twenty."""
    exercised: list[Exercised] = Field(default_factory=list)
    """Which parts of the engine were shown to take part."""
    coverage: list[Covered] = Field(default_factory=list)
    """For traffic and fuzz: the routes and fields that were checked."""
    statement: Wording
    """The arm's result in words."""


class Ratio(Document):
    """An arm's time over the baseline's, in one cell and metric. Above 1 is slower."""

    cell: str
    """The cell's ID."""
    metric: StoredMetric
    """The time that is compared."""
    estimate: float
    """The ratio."""
    low: float | None
    """The low end of its 95% interval."""
    high: float | None
    """The high end. The interval needs at least four blocks."""
    blocks: int
    """How many blocks of the two arms it rests on."""
    drift: float | None
    """The relative change from one block to the next that both arms share. It is taken out of the estimate."""
    spread: float | None
    """The relative standard deviation between the arm's own blocks."""
    baseline_spread: float | None
    """The same between the baseline's blocks."""
    limit: float | None
    """Its limit in gates.maxSlowdown."""
    outcome: Annotated[Literal["Within", "Slower", "Unresolved", "ClientBound"], Extensible()] | None
    """Against that limit."""
    rounds_needed: int | None
    """If the rounds were too few: how many would resolve the limit, or without one a change of 5%."""

    @property
    def shown_bounds(self) -> tuple[float, float] | None:
        return shown_bounds(self.low, self.high, self.blocks)


class Comparison(Document):
    workload: str
    """The workload's name."""
    arm: str
    """The arm that is compared."""
    against: str
    """An arm. For a distance it can also be "(reference)", or a lone arm itself."""
    references_equal: bool | None
    """Whether the two gave the same output for each lone request. None if not all could be compared."""
    references: Count
    """The lone outputs that were compared between the two, and those that differed."""
    mismatch_rate_change: Interval | None
    """The difference between the arms' mean shares of mismatching outputs per wave, with its 95% interval."""
    latency_ratio: float | None
    """The arm's latency over the other's, as a geometric mean over the cells."""
    latency_ratio_interval: Interval | None = None
    """That ratio with its 95% interval."""
    timing: list[Ratio] = Field(default_factory=list)
    """The ratio of each cell and metric."""
    distance: Distance | None = None
    """For a distance workload."""
    equal_output: bool
    """Whether the references were equal, and neither arm had a mismatch under load."""
    statement: Wording
    """The comparison in words."""

    @property
    def shown_latency_bounds(self) -> tuple[float, float] | None:
        found, blocks = self.latency_ratio_interval, min((each.blocks for each in self.timing), default=0)
        return shown_bounds(found.low, found.high, blocks) if found else None


class Forensics(Document):
    """One arm's mismatches of one reason, by what lay behind them."""

    arm: str
    """The arm's name."""
    reason: StoredReason
    """The reason that these mismatches share."""
    near_ties: int
    """Mismatches of the kind NearTie."""
    confident_flips: int
    """Those of the kind ConfidentFlip."""
    logprobs_only: int
    """Those of the kind LogprobsOnly."""
    unexplained: int
    """Those of the kind Unexplained."""
    rounding: int = 0
    """Of all four, those that were scored again and shown to be rounding."""
    corrupted: int = 0
    """Of all four, those that were scored again and shown to be more than rounding."""
    statement: Wording
    """The same in words."""


class Totals(Document):
    checks: int
    """Outputs that were checked."""
    mismatches: int
    """Those that differed from their reference, or broke a rule."""
    errors: int
    """Requests that failed."""


class Summary(Document):
    format_version: int = FORMAT_VERSION
    """The version of the bundle's files."""
    analysis_version: int = ANALYSIS_VERSION
    """The version of the rules by which the summary follows from the records."""
    name: str
    """The experiment's name."""
    verdict: Verdict
    """What the gating findings add up to."""
    reasons: list[StoredReason]
    """Those of the gating findings that decided the verdict."""
    statement: Wording
    """The result in words."""
    error: str | None
    """Why the experiment ended early."""
    totals: Totals
    """Over all arms."""
    findings: list[Finding]
    """Every fault and every doubt, whether or not it gates."""
    caveats: list[Wording]
    """What was tolerated, fell short or was interrupted."""
    skipped: list[str]
    """The workloads whose onlyIfEffect showed no effect."""
    datasets: dict[str, str]
    """The SHA-256 of each workload's dataset or prompt file."""
    arms: list[ArmResult]
    """One for each arm, the baseline first."""
    blocks: list[BlockResult]
    """Every attempt at a block."""
    cells: list[CellResult]
    """One for each cell and arm."""
    comparisons: list[Comparison]
    """Each arm against the baseline, and each pair that must agree."""
    score_tests: list[ScoreTest] = Field(default_factory=list)
    """The paired tests of quality workloads."""
    failing_replies: list[FailingReply] = Field(default_factory=list)
    """Up to 20 graded replies."""
    forensics: list[Forensics] = Field(default_factory=list)
    """The mismatches by their likely cause."""
    mismatches: list[Mismatch] = Field(default_factory=list)
    """Up to 20 examples. mismatches.jsonl has them all."""

    @model_validator(mode="after")
    def _rank_unknown_reasons(self) -> Self:
        for finding in self.findings:
            if isinstance(finding.reason, UnknownReason) and finding.gating:
                finding.reason.verdict = self.verdict if finding.reason in self.reasons else Verdict.INCONCLUSIVE
        return self
