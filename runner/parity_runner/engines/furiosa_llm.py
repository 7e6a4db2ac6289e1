"""furiosa-llm, whose completions follow vLLM's. It accepts a seed and a cache salt, and ignores both."""

from typing import Any

from parity_runner.engines.engine import Ask, Call
from parity_runner.engines.vllm import Vllm


class FuriosaLlm(Vllm):
    capabilities = ("token IDs", "prompt log-probs")
    running_gauge = "furiosa_llm_num_requests_running"
    hit_counter = None
    cache_modes = ("Disabled", "Reset")

    def encode(self, call: Call) -> tuple[str, dict[str, Any]]:
        path, body = super().encode(call)
        # The field is required, whatever it holds.
        return path, body | {"model": call.model or "default"}

    async def reset_cache(self, ask: Ask) -> bool:
        await ask("POST", "/reset_prefix_cache", None)
        return True
