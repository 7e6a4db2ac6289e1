"""What every engine provides."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from parity_runner.base.errors import CouldNotRun
from parity_runner.model.capabilities import CacheMode, Capability
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import CacheUse, Payload, Scored

Ask = Callable[[str, str, dict[str, Any] | None], Awaitable[Any]]
"""Sends (method, path, JSON body) and gives the JSON reply, None for an empty one, or raises CouldNotRun."""

CANDIDATES = 3
"""How many candidates are asked for per token. Two are too few where a suppressed end-of-sequence token leads."""


class NoJson(CouldNotRun):
    """The server answered, but with an error status or with something other than JSON."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ReplyModel(BaseModel):
    """The part of an engine's JSON that is read. A field of the wrong type makes the request an error."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Identity:
    version: str | None
    model: str | None


@dataclass(frozen=True)
class Call:
    payload: Payload
    output_tokens: int
    fixed_length: bool
    streamed: bool
    logprobs: bool
    sampling: Sampling
    seed: int
    model: str | None
    salt: str | None
    cache: CacheUse

    @property
    def scores_prompt(self) -> bool:
        return isinstance(self.payload, Scored)

    @property
    def prompt(self) -> Sequence[int] | str:
        """The prompt of a completion."""
        payload = self.payload
        return payload.tokens if isinstance(payload, Scored) else payload if isinstance(payload, list | str) else ()


class ToolDelta(NamedTuple):
    position: int
    id: str
    name: str
    arguments: str


class ReplyPart(NamedTuple):
    """What one event, or one whole reply, adds to an output. None means that it did not say."""

    tokens: list[int] | None = None
    text: str | None = None
    logprobs: list[float | None] | None = None
    margins: list[float | None] | None = None
    pieces: list[str] | None = None
    tokens_so_far: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    finish_reason: str | None = None
    error: str | None = None
    prompt_logprobs: list[float | None] | None = None
    reasoning: str | None = None
    tool_calls: Sequence[ToolDelta] = ()
    cumulative: bool = False
    """Its tokens, text and log-probs repeat those of the earlier events."""


class ReplyMap(NamedTuple):
    """Where a completion's reply or event keeps its parts, for a script that cannot import `decode`.

    A path's steps are joined by dots, `*` stands for every item of a list, and `|` separates alternatives.
    """

    text: str
    tokens: str
    logprobs: str
    token_count: str
    finish: str
    may_repeat: bool = False
    """An event that lists as many tokens as it counts repeats the earlier events."""


class Engine(ABC):
    reply_map: ClassVar[ReplyMap]
    reset_path: ClassVar[str] = ""
    """Where a POST empties the prefix cache, for an engine with the mode Reset."""
    health_paths: ClassVar[tuple[str, ...]] = ("/health",)
    """The first that exists is used."""
    capabilities: ClassVar[tuple[Capability, ...]]
    running_gauge: ClassVar[str | None] = None
    hit_counter: ClassVar[str | None] = None
    cache_modes: ClassVar[tuple[CacheMode, ...]] = ("Disabled",)
    ends_with_done: ClassVar[bool] = False
    """Whether a whole stream ends with a [DONE] event."""
    skips_cut_characters: ClassVar[bool] = False
    """Whether a token that ends inside a character gets no log-prob."""
    full_length: ClassVar[str] = "length"
    """The finish reason of an output that reached its length."""

    @abstractmethod
    async def identify(self, ask: Ask) -> Identity: ...

    async def tokenize(self, ask: Ask, model: str | None, text: str) -> Any:
        """The server's reply, whose `tokens` are those of `text` with any that the model expects at the start."""
        raise NotImplementedError

    def extensions(self, call: Call) -> dict[str, Any]:
        """The engine's own sampling and cache fields, for a chat request."""
        return {}

    @abstractmethod
    def encode(self, call: Call) -> tuple[str, dict[str, Any]]:
        """The path and body of a completion; fields that are None are left out.

        Every sampling setting is explicit, since servers fill gaps from the model's files.
        """

    @abstractmethod
    def decode(self, data: bytes, call: Call) -> ReplyPart:
        """Read one event or one whole reply. Raises ValueError if it is malformed."""

    def cache_is_off(self, command: Sequence[str]) -> bool:
        """Whether the command line switches the prefix cache off."""
        return False

    async def reset_cache(self, ask: Ask) -> bool:
        """Try once to empty the prefix cache. False means that the server was busy."""
        raise NotImplementedError


async def reset_by_status(ask: Ask, path: str, busy: int) -> bool:
    """A reset that only its status tells the outcome of."""
    try:
        await ask("POST", path, None)
    except NoJson as reply:
        if reply.status not in (200, busy):
            raise
        return reply.status == 200
    return True


def margin(chosen: float | None, candidates: Iterable[float | None]) -> float | None:
    """How far the chosen token's log-prob lay above the next one down. The chosen one is among the candidates."""
    if chosen is None:
        return None
    ranked = sorted((value for value in candidates if value is not None and value <= chosen), reverse=True)
    return round(chosen - ranked[1], 9) if len(ranked) > 1 and ranked[0] == chosen else None


def error_text(error: object) -> str:
    """The message in any of the shapes that engines give their errors."""
    while isinstance(error, dict) and (key := next((k for k in ("error", "message", "detail") if k in error), None)):
        error = error[key]
    return str(error)


def text_at(document: object, *path: str | int) -> str | None:
    """The string at `path` in a JSON value, if there is one."""
    value: Any = document
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value if isinstance(value, str) else None
