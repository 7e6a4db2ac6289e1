"""One mismatch, as a line of mismatches.jsonl holds it."""

from typing import Annotated, Literal

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible
from parity_runner.formats.fields import StoredReason, Wording

NEAR_TIE = 0.5
"""In nats. It sorts the mismatches that could not be scored again, and never excuses one."""

MismatchKind = Literal["NearTie", "ConfidentFlip", "LogprobsOnly", "Unexplained"]


class Side(Document):
    """One of the two outputs, at the place where they diverge."""

    arm: str
    """The arm that gave it."""
    block: int
    """The block's place in the plan, from 0."""
    attempt: int
    """Which try at the block this was, from 0."""
    token_id: int | None
    """Its token there."""
    logprob: float | None
    """That token's log-prob."""
    continuation: str | None
    """Its text from there on, cut short."""


class LogprobDifference(Document):
    token: int
    """Its position in the output, from 0."""
    reference: float
    """Its log-prob in the reference."""
    output: float
    """Its log-prob in the output that differed."""
    rerun: bool
    """Whether the figures are those of a rerun that gave the same tokens up to the divergence."""


class Rescored(Document):
    """What came of scoring both outputs again, alone and uncached."""

    verdict: Annotated[Literal["Rounding", "Corrupted", "Unjudged"], Extensible()]
    """Whether the server's own noise explains the mismatch."""
    cause: Wording | None
    """Why it is not rounding, or not shown to be."""
    gap: float | None = None
    """The most that a token was off, in nats."""
    token: int | None = None
    """Where that was."""
    allowed: float | None = None
    """The gap that the server's own noise accounts for."""


class Mismatch(Document):
    reason: StoredReason
    """The kind of fault that it shows."""
    workload: str
    """The workload's name."""
    cell: str | None
    """None if it belongs to no cell, as a reference does."""
    request: str
    """The request's key."""
    wave: int | None
    """The wave's number in the records. None between the references of two blocks."""
    slot: int | None
    """The output's place in that wave."""
    streamed: bool
    """Whether the output was streamed."""
    differing: tuple[str, ...]
    """The kinds of evidence in which it differed."""
    token: int | None
    """The first token that differs."""
    character: int | None
    """The first character that differs."""
    byte: int | None
    """The first byte that differs, in a binary reply."""
    problem: Wording | None
    """Which rule it broke, or which part of the reply differed."""
    context: str | None
    """The end of the text that both outputs share."""
    reference: Side | None
    """What the output was compared with. None if only a rule checked it."""
    output: Side
    """The output that differed."""
    margin: float | None
    """How far the reference's token lay above the runner-up, in nats."""
    kind: Annotated[MismatchKind, Extensible()]
    """A mismatch that was scored again is NearTie if it is rounding, and ConfidentFlip if it is corrupted. Any other is
    NearTie at a margin of at most 0.5, and ConfidentFlip if that is wider or the two chosen tokens' log-probs lie more
    than 1 apart. LogprobsOnly has equal tokens and text. Unexplained was sampled, or lacks runners-up or token IDs."""
    first_logprob: LogprobDifference | None
    """The first earlier token whose log-prob differed."""
    batch: tuple[str, ...]
    """The other requests that were in flight with it; of many, the first 32."""
    batch_size: int
    """How many those were, and itself."""
    rescored: Rescored | None = None
    """For a mismatch within one arm. Where it has a verdict, `kind` follows that and not the margin."""
    logprob_shift: float | None = None
    """Between two arms: the most that a token's log-prob moved before they diverged."""
