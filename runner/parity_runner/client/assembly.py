"""Folds a reply's pieces into one output."""

from dataclasses import dataclass, field

from parity_runner.engines.chat import decode_chat
from parity_runner.engines.engine import Call, Engine, Piece
from parity_runner.model.output import ToolCall
from parity_runner.model.waves import Chat

_NOTHING_ELSE = Piece()[2:]
"""A piece's fields after its tokens and its text."""


@dataclass
class Assembly:
    tokens: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    logprobs: list[float | None] = field(default_factory=list)
    margins: list[float | None] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    prompt_logprobs: list[float | None] | None = None
    reasoning: list[str] = field(default_factory=list)
    tool_calls: dict[int, ToolCall] = field(default_factory=dict)
    event_times: list[float] = field(default_factory=list)
    event_tokens: list[int] = field(default_factory=list)
    """The count of tokens after each event; 0 where the engine did not say."""
    sent_tokens: int | None = None
    reported_count: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    finish_reason: str | None = None
    error: str | None = None
    closed: bool = False

    @property
    def count(self) -> int | None:
        return (len(self.tokens) or None) if self.reported_count is None else self.reported_count

    def take(self, engine: Engine, call: Call, data: bytes, arrival: float) -> None:
        piece = decode_chat(data) if isinstance(call.payload, Chat) else engine.decode(data, call)
        if piece[2:] == _NOTHING_ELSE and (piece.tokens or piece.text):
            # Nearly every event is a token and no more, and this is the client's innermost loop.
            self.tokens += piece.tokens or ()
            if piece.text is not None:
                self.texts.append(piece.text)
            self.sent_tokens = None
            self.event_times.append(arrival)
            self.event_tokens.append(len(self.tokens))
            return
        if self._add_content(piece):
            self.sent_tokens = piece.tokens_so_far
            self.event_times.append(arrival)
            self.event_tokens.append(piece.tokens_so_far or len(self.tokens))
        if piece.tokens_so_far is not None:
            self.reported_count = piece.tokens_so_far
        if piece.cached_tokens is not None:
            self.cached_tokens = max(piece.cached_tokens, self.cached_tokens or 0)
        self.prompt_logprobs = piece.prompt_logprobs or self.prompt_logprobs
        self.prompt_tokens = piece.prompt_tokens or self.prompt_tokens
        self.finish_reason = piece.finish_reason or self.finish_reason
        self.error = self.error or piece.error

    def _add_content(self, piece: Piece) -> bool:
        """Whether the piece bore a token. A role alone does not; reasoning and tool calls do."""
        known = 0
        if piece.cumulative:
            known = len(self.tokens)
            self.tokens, self.texts, self.logprobs, self.margins = [], [], [], []
        self.tokens += piece.tokens or ()
        if piece.logprobs:
            self.logprobs += piece.logprobs
            self.margins += piece.margins or ()
            self.pieces += piece.pieces or ()
        if piece.text is not None:
            self.texts.append(piece.text)
        if piece.reasoning:
            self.reasoning.append(piece.reasoning)
        for delta in piece.tool_calls:
            old = self.tool_calls.get(delta.position) or ToolCall(id="", name="", arguments="")
            self.tool_calls[delta.position] = ToolCall(
                id=delta.id or old.id, name=delta.name or old.name, arguments=old.arguments + delta.arguments
            )
        if piece.cumulative:
            return len(self.tokens) > known
        return bool(piece.tokens or piece.text or piece.reasoning or piece.tool_calls)
