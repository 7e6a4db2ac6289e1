"""/v1/chat/completions, which every engine serves alike."""

from dataclasses import dataclass, field
from typing import Any

from parity_runner.model.calls import (
    Call,
    Dialect,
    HttpRequest,
    Input,
    Payload,
    ReplyModel,
    ReplyPart,
    ToolDelta,
    json_request,
)
from parity_runner.request_kinds.openai_format import Envelope, standard_fields


class _Function(ReplyModel):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(ReplyModel):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(ReplyModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(ReplyModel):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None


class _Completion(Envelope):
    choices: list[_Choice] | None = None


@dataclass(frozen=True)
class Chat(Payload):
    name = "chat"

    messages: tuple[dict[str, Any], ...]
    options: dict[str, Any] = field(default_factory=dict)
    """Further fields of the request, such as response_format."""

    def hashed(self) -> Any:
        return {"messages": self.messages, "options": self.options}

    def warm_up(self) -> tuple[str, Input]:
        return "".join(f"-{option}" for option in self.options), self

    def encode(self, call: Call, dialect: Dialect) -> HttpRequest:
        fields = standard_fields(call) | dialect.extensions(call) | {"messages": self.messages} | self.options
        return json_request("/v1/chat/completions", fields)

    def decode(self, data: bytes, call: Call, dialect: Dialect) -> ReplyPart:
        reply = _Completion.model_validate_json(data)
        if not reply.choices:
            return reply.part()
        choice = reply.choices[0]
        message = choice.message or choice.delta or _Message()
        calls = [
            ToolDelta(
                position if each.index is None else each.index,
                each.id or "",
                (each.function and each.function.name) or "",
                (each.function and each.function.arguments) or "",
            )
            for position, each in enumerate(message.tool_calls or ())
        ]
        reasoning = message.reasoning_content or message.reasoning
        return reply.part(
            text=message.content, reasoning=reasoning, tool_calls=calls, finish_reason=choice.finish_reason
        )
