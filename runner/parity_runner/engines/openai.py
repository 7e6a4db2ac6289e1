"""Any OpenAI-compatible server, on the evidence that the standard gives: text, and log-probs if it has them."""

from contextlib import suppress
from typing import Any, ClassVar

from parity_runner.engines.chat import Envelope, standard_fields
from parity_runner.engines.engine import Ask, Call, Engine, Identity, Piece, Reply, text_at
from parity_runner.errors import CouldNotRun
from parity_runner.workloads.recipe import Capability


class _Scored(Reply):
    logprob: float | None = None


class _Logprobs(Reply):
    token_logprobs: list[float | None] | None = None
    content: list[_Scored] | None = None


class _Choice(Reply):
    text: str | None = None
    token_ids: list[int] | None = None
    logprobs: _Logprobs | None = None
    prompt_logprobs: list[dict[str, _Scored] | None] | None = None
    finish_reason: str | None = None


class _Completion(Envelope):
    choices: list[_Choice] | None = None


class OpenAi(Engine):
    health_paths: ClassVar[tuple[str, ...]] = ("/health", "/v1/models")
    capabilities: ClassVar[tuple[Capability, ...]] = ("a seed",)

    async def identify(self, ask: Ask) -> Identity:
        version = models = None
        with suppress(CouldNotRun):
            version = await ask("GET", "/version", None)
        with suppress(CouldNotRun):
            models = await ask("GET", "/v1/models", None)
        return Identity(text_at(version, "version"), text_at(models, "data", 0, "id"))

    def encode(self, call: Call) -> tuple[str, dict[str, Any]]:
        return "/v1/completions", standard_fields(call) | {
            "prompt": call.prompt,
            "logprobs": 1 if call.logprobs else None,
        }

    def decode(self, data: bytes, call: Call) -> Piece:
        reply = _Completion.model_validate_json(data)
        if not reply.choices:
            return reply.piece()
        choice = reply.choices[0]
        scores = choice.logprobs and (
            choice.logprobs.token_logprobs or [e.logprob for e in choice.logprobs.content or ()]
        )
        # Each position lists several tokens, keyed by ID.
        positions = zip(call.prompt, choice.prompt_logprobs or (), strict=False)
        prompt_scores = [(found := (listed or {}).get(str(token))) and found.logprob for token, listed in positions]
        return reply.piece(
            tokens=choice.token_ids,
            text=choice.text,
            logprobs=scores or None,
            prompt_logprobs=prompt_scores or None,
            finish_reason=choice.finish_reason,
        )
