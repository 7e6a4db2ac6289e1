"""A strict server with OpenAI's routes and nothing more: text prompts, no token IDs, no /health, no [DONE].

It has no prefix cache. If `SCRIPTED_DOOR` is set, every route needs that as its bearer token, and a refusal
quotes the token that was sent.
"""

import os

from engine import Job, Refusal
from vllm import Vllm
from wire import Exchange

_FIELDS = {"model", "prompt", "max_tokens", "stream", "stream_options", "logprobs", "seed"}
_FIELDS |= {"temperature", "top_p", "frequency_penalty", "presence_penalty"}


class OpenAi(Vllm):
    END_OF_STREAM = ()

    def routes(self) -> dict:
        return {"GET /v1/models": self._models, "POST /v1/completions": self._completion}

    async def _route(self, exchange: Exchange) -> None:
        given = exchange.headers.get("authorization")
        if (key := os.environ.get("SCRIPTED_DOOR")) and given != f"Bearer {key}":
            raise Refusal(401, f"Incorrect API key provided: {given}")
        if not exchange.path.startswith("/v1/"):
            raise Refusal(404, "Not Found")
        await super()._route(exchange)

    def _completion(self, body: dict) -> Job:
        if unknown := body.keys() - _FIELDS:
            raise Refusal(422, f"Unexpected fields in the request: {sorted(unknown)}")
        if not isinstance(body.get("prompt"), str):
            raise Refusal(400, "prompt must be a string")
        job = super()._completion(body)
        job.use_cache = False
        return job
