"""vLLM, through /v1/completions with its extensions for token IDs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from parity_runner.engines.engine import Ask, Call, Engine, Identity, Piece, Reply, error_text, text_at
from parity_runner.errors import CouldNotRun


class _Logprobs(Reply):
    token_logprobs: list[float | None] | None = None


class _Choice(Reply):
    text: str | None = None
    token_ids: list[int] | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _PromptDetails(Reply):
    cached_tokens: int | None = None


class _Usage(Reply):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(Reply):
    error: Any = None
    object: str | None = None
    message: Any = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


_NO_CHOICE = _Choice.model_construct()
_NO_USAGE = _Usage.model_construct()


class Vllm(Engine):
    running_gauge = "vllm:num_requests_running"
    hit_counter = "vllm:prefix_cache_hits_total"
    cache_modes = ("Disabled", "Salt", "Reset")
    ends_with_done = True
    full_length = "length"

    async def identify(self, ask: Ask) -> Identity:
        version = models = None
        with suppress(CouldNotRun):
            version = await ask("GET", "/version", None)
        with suppress(CouldNotRun):
            models = await ask("GET", "/v1/models", None)
        return Identity(text_at(version, "version"), text_at(models, "data", 0, "id"))

    async def tokenize(self, ask: Ask, model: str | None, text: str) -> Any:
        return await ask("POST", "/tokenize", {"prompt": text} | ({"model": model} if model else {}))

    def encode(self, call: Call) -> tuple[str, dict[str, Any]]:
        body = {
            "model": call.model,
            "prompt": call.prompt,
            "max_tokens": call.output_tokens,
            "stream": call.streamed,
            "stream_options": {"include_usage": True} if call.streamed else None,
            "ignore_eos": True,
            "stop_token_ids": [],
            "skip_special_tokens": False,
            "return_token_ids": True,
            "logprobs": 1 if call.logprobs else None,
            "cache_salt": call.salt,
            "seed": call.seed,
            "temperature": 0,
            "top_k": -1,
            "top_p": 1,
            "min_p": 0,
            "repetition_penalty": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
        }
        return "/v1/completions", {key: value for key, value in body.items() if value is not None}

    def decode(self, data: bytes) -> Piece:
        reply = _Completion.model_validate_json(data)
        if reply.error is not None or reply.object == "error":
            return Piece(error=error_text(reply.error or reply.message))
        choice = reply.choices[0] if reply.choices else _NO_CHOICE
        usage = reply.usage or _NO_USAGE
        return Piece(
            tokens=choice.token_ids,
            text=choice.text,
            logprobs=choice.logprobs.token_logprobs if choice.logprobs else None,
            tokens_so_far=usage.completion_tokens,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None,
            finish_reason=choice.finish_reason,
        )

    def cache_is_off(self, command: Sequence[str]) -> bool:
        words = " ".join(command).replace("_", "-").split()
        switches = [word for word in words if word.endswith("-enable-prefix-caching")]
        return switches[-1:] == ["--no-enable-prefix-caching"]

    async def reset_cache(self, ask: Ask) -> bool:
        reply = await ask("POST", "/reset_prefix_cache", None)
        return not (isinstance(reply, dict) and reply.get("success") is False)
