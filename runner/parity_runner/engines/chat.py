"""/v1/chat/completions, which every engine serves alike."""

from typing import Any

from parity_runner.engines.engine import Call, ReplyModel, ReplyPart, ToolDelta, error_text
from parity_runner.model.waves import Chat


class PromptDetails(ReplyModel):
    cached_tokens: int | None = None


class Usage(ReplyModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None


class Envelope(ReplyModel):
    """What the replies of OpenAI's routes share."""

    error: Any = None
    object: str | None = None
    message: Any = None
    usage: Usage | None = None

    def piece(self, **fields: Any) -> ReplyPart:
        if self.error is not None or self.object == "error":
            return ReplyPart(error=error_text(self.error or self.message))
        if usage := self.usage:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
            fields |= {
                "tokens_so_far": usage.completion_tokens,
                "prompt_tokens": usage.prompt_tokens,
                "cached_tokens": cached,
            }
        return ReplyPart(**fields)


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


def standard_fields(call: Call) -> dict[str, Any]:
    """Only what OpenAI defines: a strict server refuses anything else."""
    return {
        "model": call.model,
        "max_tokens": call.output_tokens,
        "stream": call.streamed,
        "stream_options": {"include_usage": True} if call.streamed else None,
        "seed": call.seed,
        "temperature": call.sampling.temperature,
        "top_p": call.sampling.top_p,
        "frequency_penalty": 0,
    }


def encode_chat(call: Call, chat: Chat, extensions: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    return "/v1/chat/completions", standard_fields(call) | extensions | {"messages": chat.messages} | chat.options


def decode_chat(data: bytes) -> ReplyPart:
    reply = _Completion.model_validate_json(data)
    if not reply.choices:
        return reply.piece()
    choice = reply.choices[0]
    said = choice.message or choice.delta or _Message()
    calls = [
        ToolDelta(
            position if call.index is None else call.index,
            call.id or "",
            (call.function and call.function.name) or "",
            (call.function and call.function.arguments) or "",
        )
        for position, call in enumerate(said.tool_calls or ())
    ]
    reasoning = said.reasoning_content or said.reasoning
    return reply.piece(text=said.content, reasoning=reasoning, tool_calls=calls, finish_reason=choice.finish_reason)
