"""furiosa-llm, whose completions follow vLLM's. It accepts a seed and a cache salt, and ignores both."""

from typing import Any

from parity_runner.engines.config import CommandLine, EngineConfig
from parity_runner.engines.engine import Ask, Get, ServerTraits, listed_model, reset_by_status
from parity_runner.engines.metrics import MetricsPage
from parity_runner.engines.vllm import Vllm
from parity_runner.model.calls import Call


class FuriosaLlm(Vllm):
    name = "furiosa-llm"
    detection_order = 0
    capabilities = ("token IDs", "prompt log-probs")
    running_gauge = "furiosa_llm_num_requests_running"
    hit_counter = draft_counter = preemption_counter = None
    cache_modes = ("Disabled", "Reset")

    async def detect(self, get: Get, model: str | None) -> ServerTraits:
        return ServerTraits("furiosa-llm" in await get("/version"), *await listed_model(get, model))

    async def config(self, ask: Ask, metrics: MetricsPage, started: CommandLine) -> EngineConfig:
        return EngineConfig(
            engines=started.count("--data-parallel-size", "-dp"),
            speculates=started.value("--speculative-config", "--speculative-model") is not None or None,
        )

    def extensions(self, call: Call) -> dict[str, Any]:
        # A model must be named, though the name is not read.
        return super().extensions(call) | {"model": call.model or "default"}

    async def reset_cache(self, ask: Ask, model: str | None = None) -> bool:
        return await reset_by_status(ask, self.reset_path, busy=409)
