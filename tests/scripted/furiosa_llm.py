"""furiosa-llm: vLLM's completions, with an inert salt, a cache of single tokens and errors of its own shape.

As in furiosa-llm, `FURIOSA_SERVER_DEV_MODE=1` adds the route that resets the cache. Here every other reset
finds the server busy.
"""

import itertools
import os

from dialect import Dialect
from engine import Engine, Job, Refusal, Token
from sglang import RadixCache
from vllm import Vllm
from wire import Exchange


class Malformed(Refusal):
    """The request breaks the route's schema."""


class FuriosaLlm(Vllm):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._busy = itertools.cycle((True, False))
        engine.cache = RadixCache()

    def routes(self) -> dict:
        routes = super().routes() | {"GET /version": self._version}
        routes.pop("POST /reset_prefix_cache", None)
        if os.environ.get("FURIOSA_SERVER_DEV_MODE") == "1":
            routes["POST /reset_prefix_cache"] = self._reset
        return routes

    def parse(self, exchange: Exchange) -> dict:
        body = Dialect.parse(self, exchange)
        if exchange.path.endswith("/completions") and "model" not in body:
            raise Malformed(400, "model: Field required")
        if body.get("top_k") == 0:
            raise Refusal(400, "top_k must not be 0")
        return body

    def error(self, status: int, message: str) -> dict:
        return {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": status}

    def refusal(self, refusal: Refusal) -> dict:
        return {"detail": str(refusal)} if isinstance(refusal, Malformed) else super().refusal(refusal)

    def events(self, job: Job, tokens: list[Token], last: bool) -> list[dict]:
        """Tokens that give no text yet are held back, and come with the one that does."""
        job.held += tokens
        ready = []
        if last or job.held[-1].text:
            ready, job.held = job.held, []
        events = super().events(job, ready, last)
        if "usage" in events[-1]:
            del events[-1]["object"]
        return events

    def _built(self, part: str) -> str:
        plant = self.plants.find("other-build")
        return "other" if plant and plant.get("name") == part else "usual"

    def _version(self, body: dict) -> dict:
        version = {"version": "2026.4.0+scripted"}
        parts = {
            "furiosa-llm": {"stage": "release"},
            "furiosa-runtime": {"build_time": "2026-01-01T00:00:00Z"},
            "npu-ir": {"build_time": "2026-01-01T00:00:00Z"},
        }
        return version | {part: version | more | {"git_hash": self._built(part)} for part, more in parts.items()}

    def _models(self, body: dict) -> dict:
        listed = super()._models(body)
        listed["data"][0]["artifact_id"] = self._built("artifact_id")
        return listed

    def _usage(self, job: Job) -> dict:
        return super()._usage(job) | {"prompt_tokens_details": {"cached_tokens": job.cached}}

    def _completion(self, body: dict) -> Job:
        job = super()._completion(body)
        job.salt, job.held = None, []
        return job

    def _reset(self, body: dict) -> bytes:
        if next(self._busy) or not self.engine.reset_cache():
            raise Refusal(409, "busy")
        return b""

    def _metrics(self, body: dict) -> str:
        return f'furiosa_llm_num_requests_running{{engine="0",model_name="scripted"}} {len(self.engine.running)}\n'
