"""One mismatch, as a line of mismatches.jsonl holds it. It explains, and never excuses."""

from typing import Annotated, Literal

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible
from parity_runner.formats.fields import StoredReason, Wording

NEAR_TIE = 0.5
"""In nats. One step of a bfloat16 logit from 16 to 32 is 0.125, so a few roundings can close such a gap."""

MismatchKind = Literal["NearTie", "ConfidentFlip", "LogprobsOnly", "Unexplained"]


class Side(Document):
    """One of the two outputs, at the place where they diverge."""

    arm: str
    block: int
    attempt: int
    token_id: int | None
    logprob: float | None
    continuation: str | None
    """Its text from there on, cut short."""


class LogprobDifference(Document):
    token: int
    reference: float
    output: float
    rerun: bool
    """Whether the figures are those of a rerun that gave the same tokens up to the divergence."""


class Mismatch(Document):
    reason: StoredReason
    workload: str
    cell: str | None
    request: str
    wave: int | None
    """The wave's number in the records. None between the references of two blocks."""
    slot: int | None
    """The output's place in that wave."""
    streamed: bool
    differing: tuple[str, ...]
    token: int | None
    """The first token that differs."""
    character: int | None
    byte: int | None
    problem: Wording | None
    """What a validator objected to."""
    context: str | None
    """The end of the text that both outputs share."""
    reference: Side | None
    output: Side
    margin: float | None
    """How far the reference's token lay above the runner-up, in nats."""
    kind: Annotated[MismatchKind, Extensible()]
    first_logprob: LogprobDifference | None
    batch: tuple[str, ...]
    """The other requests that were in flight with it; of many, the first 32."""
    batch_size: int
    """How many those were, and itself."""
