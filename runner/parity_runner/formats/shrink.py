"""What came of shrinking, as an attempt's shrink.json holds it."""

from typing import Literal

from pydantic import Field

from parity_runner.base.document import Document
from parity_runner.model.verdict import Reason


class WireRequest(Document):
    """One request as it goes over the wire."""

    path: str
    body: str
    content_type: str
    streamed: bool
    output_tokens: int | None
    """How many tokens must come back. None where an output may end early."""


class ShrunkRequest(Document):
    """One request of the smallest wave."""

    request: str
    """The key of the request that it was cut from."""
    together: WireRequest
    alone: WireRequest | None
    """How its reference is taken. None for a request that is only there to add load."""
    release_at: int | None


class Size(Document):
    requests: int
    prompt_length: int
    """Over all requests: in tokens, or in words for an engine that takes text."""
    output_tokens: int


class ShrunkDivergence(Document):
    """Where one member's output diverged from its reference."""

    member: int
    differing: tuple[str, ...]
    place: str
    margin: float | None
    expected: str | None
    actual: str | None
    expected_tokens: list[int] | None
    actual_tokens: list[int] | None
    logprobs: tuple[float, float] | None
    """The first that differ: alone, and in the wave."""


class Reduction(Document):
    reason: Reason
    cell: str | None
    was: Size
    now: Size
    prompt_unit: Literal["token", "word"]
    fills: list[WireRequest]
    """Sent just before the wave, to fill the prefix cache."""
    members: list[ShrunkRequest]
    width: int
    compare: tuple[str, ...]
    salt: str | None
    """Stands in the bodies for a fresh cache salt."""
    shares_salt: bool
    resets_cache: bool
    divergence: ShrunkDivergence = Field(alias="parting")
    reproduced: int
    tries: int
    """Those of the confirmation, each with references of its own. 0 if it never began."""


class ShrinkResult(Document):
    reduction: Reduction | None = None
    shortfall: str | None = None
    """Why there is no reduction, or why it may not be the smallest."""
    waves: int = 0
    """How many were sent for it."""
    seconds: float = 0
