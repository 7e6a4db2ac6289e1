"""One request's result, and what came of checking it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from parity_runner.base.document import Document
from parity_runner.base.wording import listed
from parity_runner.model.embeddings import Embedding
from parity_runner.model.scores import Scores, TokenCandidate

REFUSALS = (400, 401, 403, 404, 405, 413, 415, 422)
"""The statuses with which a server calls a request invalid."""

_UNSUPPORTED = re.compile(
    r"(?!.*(cuda|memory)).*(not support|unsupported|not implemented|param requires|required for image|cannot use"
    r"|too large to process|must alternate|chat template)",
    re.IGNORECASE | re.DOTALL,
)
"""llama-server and Ollama decline with 500, and some releases of vLLM with an error inside a 200."""
_FULL_QUEUE = re.compile(r"queue is full|pending requests|server busy|overloaded", re.IGNORECASE)
_FULL_CONTEXT = re.compile(r"context (ran out|runs out|size has been exceeded)", re.IGNORECASE)

Ending = Literal["stop", "length", "tool_calls"]
_STOPS = ("stop", "eos", "word", "eos_token", "stop_sequence", "end_turn", "end_id", "complete")
ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(_STOPS, "stop"),
    **dict.fromkeys(("length", "limit", "max_tokens", "max_length", "model_length"), "length"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
}


def ending_of(finish_reason: str | None) -> Ending | None:
    """OpenAI's word for an engine's own. None for any other end, such as an abort or a content filter."""
    return ENDINGS.get((finish_reason or "").lower())


class ToolCall(Document):
    id: str
    """As the server gave it."""
    name: str
    """The function's name."""
    arguments: str
    """As the server wrote them, which may not be valid JSON."""


class Choice(Document):
    """One of a reply's several choices, as `n` or a list of prompts gives them."""

    index: int = 0
    """Its place among the reply's choices."""
    text: str | None = None
    """The generated text."""
    reasoning: str | None = None
    """Its reasoning, where the server returns that apart."""
    tool_calls: list[ToolCall] | None = None
    """The tools that it calls."""
    finish_reason: str | None = None
    """Why it ended, in the server's word."""
    tokens: list[int] | None = None
    """The generated token IDs."""
    logprobs: list[float | None] | None = None
    """One per token."""


class Output(Document):
    """One request's result. Times are seconds since the attempt began."""

    request: str
    """The request's key."""
    input_sha256: str
    """The SHA-256 of one JSON value, as Python's `json.dumps` writes it by default: a completion's prompt, or an object
    with `tokens`, with `messages` and `options`, with `route` and `body`, or with `path`, `body` and content_type."""
    sent: float
    """When the request was sent."""
    ended: float
    """When its reply ended, or it failed."""
    status: int | None = None
    """The HTTP status. None if no reply came."""
    error: str | None = None
    """Why it failed."""
    cancelled: bool = False
    """The runner itself gave the request up, so its error says nothing about the server."""
    body: str | None = None
    """Up to 1 MiB of the raw reply, for a failed request."""
    tokens: list[int] | None = None
    """The generated token IDs."""
    text: str | None = None
    """The generated text."""
    logprobs: list[float | None] | None = None
    """One per token; None where the engine gave none."""
    candidates: list[list[TokenCandidate]] | None = None
    """Where log-probs were asked for: each token's top candidates as `[logprob, id, text]`, with None for what the
    engine left out."""
    scores: Scores | None = None
    """In place of `candidates`, where many were asked for. For a continuation they are of the tokens that it gave."""
    barred: tuple[int, ...] = ()
    """The tokens that the engine would not choose however likely they were, since the output was not to end."""
    margins: list[float | None] | None = None
    """One per token: how far its log-prob lay above that of the next best candidate."""
    pieces: list[str] | None = None
    """The text of each token, from an engine that gives log-probs and no IDs."""
    excused_logprobs: int = 0
    """How many log-probs the engine may have skipped because their tokens end inside a character."""
    prompt_logprobs: list[float | None] | None = None
    """The scores of a prompt that was fed back."""
    reasoning: str | None = None
    """Its reasoning, where the server returns that apart."""
    tool_calls: list[ToolCall] | None = None
    """The tools that it calls."""
    other_choices: list[Choice] | None = None
    """Those after the first, which the fields above hold. `token_count` counts them all."""
    embeddings: list[Embedding] | None = None
    """Each as little-endian 64-bit floats in Base64."""
    data: str | None = None
    """A binary reply, in Base64."""
    data_sha256: str | None = None
    """The SHA-256 of a binary reply."""
    extra: dict[str, Any] | None = None
    """What its kind of request decoded and no field here holds."""
    prompt_ids: list[int] | None = None
    """A chat's prompt as the server's template made it, where log-probs were asked for."""
    prompt_tokens: int | None = None
    """The prompt's length as the server counted it."""
    token_count: int | None = None
    """How many tokens were generated."""
    cached_tokens: int | None = None
    """How many prompt tokens came from the prefix cache."""
    drafts: int | None = None
    """How much speculation it had, in the engine's own unit: draft tokens, or steps that verified some."""
    preemptions: int | None = None
    """How often the engine preempted it."""
    finish_reason: str | None = None
    """Why it ended, in the server's word."""
    event_times: list[float] | None = None
    """When each event with a token arrived."""
    event_tokens: list[int] | None = None
    """How many tokens had arrived with each event, where that is known."""
    first_event_tokens: int | None = None
    """How many tokens the first of those events had."""
    unsent_tokens: int = 0
    """Tokens at a stream's end that the engine counted and sent no event for."""

    @property
    def ending(self) -> Ending | None:
        return ending_of(self.finish_reason)

    @property
    def choices(self) -> list[Choice]:
        first = Choice.model_construct(**{name: getattr(self, name) for name in _CHOICE_FIELDS})
        return [first, *(self.other_choices or ())]

    @property
    def is_refusal(self) -> bool:
        """Whether the server declined it, as invalid, unsupported or too much for now."""
        is_unsupported = self.status in (200, 500) and _UNSUPPORTED.match(self.error or "") is not None
        return self.status in (*REFUSALS, 501) or is_unsupported or self.was_shed or self.filled_the_context

    @property
    def was_shed(self) -> bool:
        """A stream that has begun is told so inside its 200."""
        return self.status == 429 or (self.status in (200, 503) and _FULL_QUEUE.search(self.error or "") is not None)

    @property
    def filled_the_context(self) -> bool:
        return self.status is not None and _FULL_CONTEXT.search(self.error or "") is not None

    @property
    def whole_tokens(self) -> list[int] | None:
        """None if the engine gave no IDs, or a stream dropped some."""
        return self.tokens if len(self.tokens or ()) == self.token_count else None


_CHOICE_FIELDS = tuple(name for name in Choice.model_fields if name != "index")


@dataclass(frozen=True, slots=True)
class CheckResult:
    compared: tuple[str, ...]
    differing: tuple[str, ...]
    token: int | None = None
    """The first token that differs, or whose log-prob does where no token does."""
    character: int | None = None
    byte: int | None = None
    problem: str | None = None
    """What a validator objected to."""
    largest_gap: tuple[float, int] | None = None
    """How far two log-probs lay apart at most, and at which token."""
    detail: str | None = None
    """How two outputs differ, where no token or character shows it. Unlike a problem, rounding may have caused it."""

    @property
    def place(self) -> str:
        if self.token is not None:
            return f"token {self.token}" if self.differing != ("logprobs",) else f"the log-prob of token {self.token}"
        if self.byte is not None:
            return f"byte {self.byte}"
        return f"its {listed(self.differing)}" if self.character is None else f"character {self.character}"


def margin(chosen: float | None, candidates: Iterable[float | None]) -> float | None:
    """How far the chosen token's log-prob lay above the next one down. The chosen one is among the candidates."""
    if chosen is None:
        return None
    ranked = sorted((value for value in candidates if value is not None and value <= chosen), reverse=True)
    return round(chosen - ranked[1], 9) if len(ranked) > 1 and ranked[0] == chosen else None


def max_cut_tokens(text: str) -> int:
    """How many of its tokens can have ended inside a character: each needs a non-ASCII byte."""
    return sum(byte > 0x7F for byte in text.encode())


def bits(scores: Iterable[float | None] | None) -> list[str | None]:
    """For comparing bit by bit: as numbers, 0.0 equals -0.0."""
    return [None if value is None else value.hex() for value in scores or ()]


def first_difference(left: Sequence[object], right: Sequence[object]) -> int | None:
    """The shorter length, when one is a prefix of the other."""
    for index, (one, other) in enumerate(zip(left, right, strict=False)):
        if one != other:
            return index
    return None if len(left) == len(right) else min(len(left), len(right))


def invalid(problem: str) -> CheckResult:
    return CheckResult(("validity",), ("validity",), problem=problem)
