"""What a workload plans: cells, their waves, and the requests in those."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from parity_runner.model.calls import CacheUse, Input, Payload
from parity_runner.model.capabilities import Feature
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.sampling import Sampling
from parity_runner.model.tagged import STORED, UNKNOWN, Tagged
from parity_runner.model.verdict import Reason

Role = Literal["probe", "warmup", "before", "setup", "checked", "timed", "after", "scoring"]


class FollowUp(Tagged, ABC):
    """Builds a request from the block's latest output of another one, its `source`."""

    source: str
    takes_references: ClassVar[bool] = False
    """Whether it builds on first outputs in place of the latest, so that it is the same request in every wave."""

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)

    @abstractmethod
    def build(self, payload: Payload, earlier: Output, *later: Output) -> Payload | None:
        """From the outputs of its `sources`. None if they give nothing to go on with."""

    def stand_in(self, payload: Payload, source: "Request") -> Payload | None:
        """Its shape with nothing of the server's in it. If that is refused too, the spec is at fault."""
        return None


class Rule(Tagged, ABC):
    """A check that needs no reference: a Validator or a Grader."""

    def why_invalid(self, request: "Request", output: Output) -> str | None:
        """What is wrong with the reply whatever its check or its marks. That is InvalidOutput."""
        return None


class Validator(Rule):
    reason: ClassVar[Reason]

    @abstractmethod
    def check(self, output: Output, reference: Output | None) -> CheckResult:
        """`reference` is that of the source of the request's follow-up. An empty result means missing evidence."""


class Grader(Rule):
    """Marks an output. Marks are compared between a request alone and under load, and between arms."""

    tolerance: int
    """How many more items may lose a mark than gain it."""
    significance: float | None
    """If set, a drop counts only where the p of a paired test is at most this."""

    @property
    @abstractmethod
    def right_answer(self) -> str:
        """To show beside a reply."""

    @abstractmethod
    def marks(self, output: Output) -> dict[str, bool]:
        """The first mark is the one that matters most."""


class Relation(Tagged, ABC):
    """What the API promises of a request's lone reply, given the references of some others."""

    sources: tuple[str, ...]

    @abstractmethod
    def check(self, request: "Request", output: Output, sources: Sequence[Output]) -> CheckResult:
        """With a problem it is InvalidOutput. A difference without one is put down to a batch within the request."""


@dataclass(frozen=True)
class _UnknownRelation(Relation):
    name = UNKNOWN
    sources: tuple[str, ...] = ()

    def check(self, request: "Request", output: Output, sources: Sequence[Output]) -> CheckResult:
        return CheckResult((), ())


@dataclass(frozen=True)
class _UnknownFollowUp(FollowUp):
    name = UNKNOWN
    source: str = ""

    def build(self, payload: Payload, earlier: Output, *later: Output) -> None:
        return None


@dataclass(frozen=True)
class _UnknownRule(Validator):
    name = UNKNOWN
    reason = Reason.MISSING_EVIDENCE

    def check(self, output: Output, reference: Output | None) -> CheckResult:
        return CheckResult((), ())


@dataclass(frozen=True, slots=True)
class Timing:
    """When a request is sent within its wave, and whether the client waits for its reply."""

    __pydantic_config__ = STORED

    delay: float = 0
    """Seconds after the wave began or, if it follows, after the one before it ended."""
    follows: bool = False
    """It takes the place of the request before it in the wave, once that has ended."""
    hang_up_after: float | None = None
    """The client closes the connection so many seconds after sending."""
    hang_up_at: int | None = None
    """Or when so many events have arrived."""

    @property
    def hangs_up(self) -> bool:
        return self.hang_up_after is not None or self.hang_up_at is not None


AT_ONCE = Timing()


@dataclass(frozen=True, slots=True)
class Request:
    """Requests with one key have one input and one setting."""

    __pydantic_config__ = STORED

    key: str
    """Names it in its output, and in findings."""
    input: Input
    """Its `kind` and fields: a `prompt` by its key in inputs/, a `chat` with its messages, an `api` request with its
    `route` and `body`, a `filler` by its seed, a `post` with its body, or a `continuation`, whose `tokens` from `start`
    to `end` are scored after its `prompt`."""
    output_tokens: int
    """The length that was asked for."""
    sampling: Sampling
    """The settings that are not neutral."""
    check: Annotated[Literal["reference"] | Rule | None, Field(union_mode="left_to_right")]
    """What its output is checked by: its reference, or a rule's `kind` and fields. None for a request that only adds
    load."""
    follow_up: FollowUp | None = None
    """The `kind` of follow-up, and the request whose output it is built from."""
    release_at: int | None = None
    """Held back until the wave's first request has this many tokens."""
    streamed: bool = False
    """Streams even in a wave that does not."""
    candidates: int = 0
    """Asks for log-probs with this many candidates per token, to measure a distance."""
    judged: bool = False
    """Asks for what it takes to tell rounding from corruption: log-probs, and a chat's token IDs."""
    model: str | None = None
    """A model or an adapter. The arm's own stands in if the server does not list it."""
    timing: Timing = AT_ONCE
    """When it is sent within its wave, and whether the client hangs up."""
    optional: bool = False
    """The server may refuse it. One that it refuses alone is not covered, and is left out of later waves."""
    wants_logprobs: bool = False
    """Asks for log-probs, unless the server refused them in the warm-up."""
    relation: Relation | None = None
    """The `kind` of a relation that its lone reply must meet, and the keys of its `sources`."""

    @property
    def sources(self) -> tuple[str, ...]:
        """The requests whose outputs it takes to build or to check it."""
        return (*(self.follow_up.sources if self.follow_up else ()), *(self.relation.sources if self.relation else ()))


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
    def gives_references(self) -> bool:
        return self.role in ("before", "after") and not self.streamed

    @property
    def is_lone(self) -> bool:
        return len(self.requests) == 1

    @cached_property
    def width(self) -> int:
        """A request that was hung up on may still run beside the one that follows it."""
        timings = [each.timing for each in self.requests]
        together = sum(not each.follows or before.hangs_up for before, each in pairwise([AT_ONCE, *timings]))
        return min(together, self.limit or together)

    @property
    def is_scheduled(self) -> bool:
        return any(each.timing.delay for each in self.requests)


class ChosenWaves:
    """The waves that a workload chose as it ran. They may be very many, so equal requests are held once."""

    def __init__(self) -> None:
        self.waves: list[Wave] = []
        self._known: dict[tuple[str, bool], Request] = {}

    def add(self, wave: Wave) -> None:
        self.waves.append(replace(wave, requests=tuple(map(self._shared, wave.requests))))

    def _shared(self, request: Request) -> Request:
        if request.check is None:
            return request
        plain = replace(request, timing=AT_ONCE) if request.timing != AT_ONCE else request
        if (known := self._known.get((request.key, request.streamed))) is None:
            other = self._known.get((request.key, not request.streamed), plain)
            known = replace(plain, key=other.key, input=other.input) if other.input == plain.input else plain
            self._known[request.key, request.streamed] = known
        if known == request or known.input != request.input:
            return known if known == request else request
        return replace(request, key=known.key, input=known.input, sampling=known.sampling, relation=known.relation)


@dataclass(frozen=True)
class Cell:
    id: str
    params: dict[str, Any]
    waves: tuple[Wave, ...]
    references: tuple[Request, ...] = ()
    """Requests that need a reference though no wave holds them."""
    exercises: tuple[Feature, ...] = ()
    """What it is there to test. A server that is set up so that this cannot happen is NotExercised."""

    @property
    def concurrency(self) -> int:
        return max(wave.width for wave in self.waves)


def twins(cell: str, repeat: int, requests: tuple[Request, ...], **how: Any) -> list[Wave]:
    """A checked wave and its timed twin."""
    return [
        Wave("checked", requests, cell=cell, repeat=repeat, **how),
        Wave("timed", requests, streamed=True, cell=cell, repeat=repeat, **how),
    ]
