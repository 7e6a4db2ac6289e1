"""One request's result, and what came of checking it."""

from dataclasses import dataclass

from parity_runner.base.document import Document


class ToolCall(Document):
    id: str
    name: str
    arguments: str


class Output(Document):
    """One request's result. Times are seconds since the attempt began."""

    request: str
    input_sha256: str
    sent: float
    ended: float
    status: int | None = None
    error: str | None = None
    cancelled: bool = False
    """The runner itself gave the request up, so its error says nothing about the server."""
    body: str | None = None
    """The raw reply, for a failed request."""
    tokens: list[int] | None = None
    text: str | None = None
    logprobs: list[float | None] | None = None
    """One per token; None where the engine gave none."""
    margins: list[float | None] | None = None
    """One per token: how far its log-prob lay above that of the next best candidate."""
    pieces: list[str] | None = None
    """The text of each token, from an engine that gives log-probs and no IDs."""
    excused_logprobs: int = 0
    """How many log-probs the engine may have skipped because their tokens end inside a character."""
    prompt_logprobs: list[float | None] | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    data: str | None = None
    """A binary reply, in Base64."""
    data_sha256: str | None = None
    prompt_tokens: int | None = None
    """The prompt's length as the server counted it."""
    token_count: int | None = None
    cached_tokens: int | None = None
    finish_reason: str | None = None
    event_times: list[float] | None = None
    """When each event that bore a token arrived."""
    event_tokens: list[int] | None = None
    """How many tokens had arrived with each event, where that is known."""
    first_event_tokens: int | None = None
    unsent_tokens: int = 0
    """Tokens at a stream's end that the engine counted and sent no event for."""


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

    @property
    def place(self) -> str:
        if self.token is not None:
            return f"token {self.token}" if self.differing != ("logprobs",) else f"the log-prob of token {self.token}"
        return f"character {self.character}" if self.byte is None else f"byte {self.byte}"
