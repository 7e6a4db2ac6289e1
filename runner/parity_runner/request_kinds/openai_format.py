"""What the requests and replies of OpenAI's routes share."""

from typing import Any

from parity_runner.model.calls import Call, ReplyModel, ReplyPart, error_text


class PromptDetails(ReplyModel):
    cached_tokens: int | None = None


class Usage(ReplyModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None


class Timings(ReplyModel):
    draft_n: int | None = None


class Envelope(ReplyModel):
    """What the replies of OpenAI's routes share."""

    error: Any = None
    object: str | None = None
    message: Any = None
    usage: Usage | None = None
    timings: Timings | None = None
    """llama-server's."""

    def part(self, **fields: Any) -> ReplyPart:
        if self.error is not None or self.object == "error":
            return ReplyPart(error=error_text(self.error or self.message))
        if usage := self.usage:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
            fields |= {
                "tokens_so_far": usage.completion_tokens,
                "prompt_tokens": usage.prompt_tokens,
                "cached_tokens": cached,
            }
        return ReplyPart(**fields, drafts=self.timings.draft_n if self.timings else None)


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
