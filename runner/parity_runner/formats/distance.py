"""How far an arm lies from the baseline, as the summary holds it."""

from typing import Annotated, Literal

from pydantic import Field

from parity_runner.base.document import Document
from parity_runner.base.unknown import Extensible
from parity_runner.formats.fields import Wording
from parity_runner.spec.gates import DistanceMetric

REFERENCE = "(reference)"
"""A comparison's `against`, where a bundle stands in for the baseline. No arm can have this name."""

DistancePath = Literal["prefill", "forced decode", "decode", "self-scored decode"]
"""prefill and forced decode: the arm scored the baseline's tokens in that way. decode: the arm generated, and the
baseline scored. Self-scored decode: the arm generated and scored, since the baseline could not."""


class Interval(Document):
    estimate: float
    """The measured value."""
    low: float
    """The low end of its 95% interval."""
    high: float
    """The high end."""


class Figures(Document):
    """Means over positions, with 95% intervals over sequences."""

    kl: Interval | None
    """From the baseline, in nats: over the candidates that both list, and one bucket for the rest. A lower bound."""
    top1_disagreement: Interval | None = Field(alias="top1Disagreement")
    """The share of positions with another likeliest token. Tokens that tie agree."""
    logprob_change: Interval | None
    """How far the log-prob of the sequence's own token moved, without its sign."""
    tokens: int
    """Each position counts once, however many blocks measured it."""
    sequences: int
    """How many outputs those positions belong to."""
    covered_mass: float | None
    """The baseline's probability of the candidates that both list."""

    @property
    def by_metric(self) -> dict[DistanceMetric, Interval | None]:
        return {"kl": self.kl, "top1Disagreement": self.top1_disagreement, "logprobChange": self.logprob_change}


class Tail(Document):
    """Of the KL at single positions."""

    p50: float
    """The median."""
    p90: float
    """The 90th percentile."""
    p99: float
    """The 99th percentile."""
    max: float
    """The largest."""


class PositionRange(Document):
    first: int
    """The range's first position in the output, from 0."""
    last: int
    """Its last position."""
    kl: Interval
    """The mean KL there."""


class Choice(Document):
    token: str
    """Its text, or its ID in angle brackets."""
    logprob: float
    """What this side gave it."""
    other_logprob: float | None
    """What the other side gave it, if it lists it."""


class Place(Document):
    """One position, and each side's likeliest token there."""

    request: str
    """The request's key."""
    position: int
    """In the output, from 0."""
    kl: float
    """The KL there, in nats."""
    context: str
    """The end of the output before it."""
    baseline: Choice
    """The baseline's likeliest token."""
    arm: Choice
    """The arm's likeliest token."""


class PathDistance(Figures):
    path: Annotated[DistancePath, Extensible()]
    """How the arm came by its log-probs: from a prompt, by forced decoding, or by generating."""
    under_load: bool
    """Whether the arm's requests ran in a batch."""
    floor: Figures | None
    """The same for the baseline against itself: between its two starts, or under load against alone."""
    left_out: int
    """The positions of those sequences that one side did not score."""
    tail: Tail | None
    """How large the KL gets at single positions."""
    by_position: list[PositionRange]
    """The KL in up to eight ranges of the output."""
    worst: list[Place]
    """Up to five positions with the largest KL, each from another sequence."""
    outcome: Annotated[Literal["Within", "TooFar", "Unresolved"], Extensible()] | None = None
    """Against gates.maxDistance."""
    sequences_needed: int | None = None
    """If the sequences were too few: about how many would settle that."""

    @property
    def label(self) -> str:
        return f"{self.path} {'under load' if self.under_load else 'alone'}"


class Distance(PathDistance):
    """Its own figures are those of the first path, unless another decided the gate or was shown to lie farther."""

    paths: list[PathDistance]
    """Every path that was measured, alone and under load."""
    statement: Wording
    """The distance in words."""
