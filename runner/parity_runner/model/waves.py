"""What a workload plans: cells, their waves, and the requests in those."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from parity_runner.model.output import CheckResult, Output
from parity_runner.model.sampling import Sampling
from parity_runner.model.verdict import Reason

Role = Literal["probe", "warmup", "before", "setup", "checked", "timed", "after"]
CacheUse = Literal["Isolated", "Fill", "Hit", "Shared"]
"""Isolated: no request may hit the prefix cache. Fill: the same, and the next wave may use what it leaves.
Hit: each request must hit what the last Fill left. Shared: hits within the wave are part of the load."""


@dataclass(frozen=True)
class Prompt:
    """Becomes token IDs once a tokenizer is at hand. Without `given`, its key and the seed choose its words."""

    key: str
    tokens: int | None
    """The length to cut it to."""
    given: str | tuple[int, ...] | None = None
    stem: str | None = None
    """Synthetic prompts of one stem are cuts of one text."""


@dataclass(frozen=True)
class Chat:
    messages: tuple[dict[str, Any], ...]
    options: dict[str, Any] = field(default_factory=dict)
    """Further fields of the request, such as response_format."""


@dataclass(frozen=True)
class Scored:
    """Token IDs whose own log-probs are wanted."""

    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Post:
    path: str
    body: str
    content_type: str


Payload = list[int] | str | Chat | Scored | Post


class FollowUp(ABC):
    """Builds a request from the block's latest output of another one."""

    source: str

    @abstractmethod
    def build(self, payload: Payload, earlier: Output) -> Payload | None:
        """None if the earlier output gives nothing to go on with."""


class Validator(ABC):
    reason: ClassVar[Reason]

    @abstractmethod
    def check(self, output: Output, reference: Output | None) -> CheckResult:
        """`reference` is that of the request's sequel's source. An empty Check means missing evidence."""


class Grader(ABC):
    """Marks an output. Marks are compared between a request alone and under load, and between arms."""

    tolerance: int
    """How many more items may lose a mark than gain it."""

    @abstractmethod
    def marks(self, output: Output) -> dict[str, bool]:
        """The first mark is the one that matters most."""


@dataclass(frozen=True)
class Request:
    """Requests with one key have one input and one setting."""

    key: str
    input: Prompt | Chat | Post
    output_tokens: int
    sampling: Sampling
    check: Literal["reference"] | Validator | Grader | None = "reference"
    follow_up: FollowUp | None = None
    release_at: int | None = None
    """Held back until the wave's first request has this many tokens."""
    streamed: bool = False
    """Streams even in a wave that does not."""


@dataclass(frozen=True)
class Wave:
    role: Role
    requests: tuple[Request, ...]
    streamed: bool = False
    cell: str | None = None
    repeat: int = 0
    limit: int | None = None
    """With a limit, each further request is released when a slot frees. Without, all go at once, in order."""
    cache: CacheUse = "Isolated"
    stands_for: Role | None = None
    """The role of the waves that it is a lone control for. It is sent and compared as they are."""

    @property
    def as_timed(self) -> bool:
        return "timed" in (self.role, self.stands_for)

    @property
    def width(self) -> int:
        return min(len(self.requests), self.limit or len(self.requests))


@dataclass(frozen=True)
class Cell:
    id: str
    params: dict[str, Any]
    waves: tuple[Wave, ...]
    references: tuple[Request, ...] = ()
    """Requests that need a reference though no wave holds them."""

    @property
    def concurrency(self) -> int:
        return max(wave.width for wave in self.waves)


def twins(cell: str, repeat: int, requests: tuple[Request, ...], **how: Any) -> list[Wave]:
    """A checked wave and its timed twin."""
    return [
        Wave("checked", requests, cell=cell, repeat=repeat, **how),
        Wave("timed", requests, streamed=True, cell=cell, repeat=repeat, **how),
    ]
