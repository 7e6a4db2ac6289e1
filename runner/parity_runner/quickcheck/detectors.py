"""Tells engines apart by their routes, and reads the limits that each publishes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from parity_runner.engines.engine import text_at

Get = Callable[[str], Awaitable[dict[str, Any]]]
"""The JSON object at a path, or an empty one if the server has none there."""


@dataclass(frozen=True)
class ServerTraits:
    recognized: bool
    model: str | None = None
    context: int | None = None
    """The most tokens that one request may have."""
    slots: int | None = None
    """The most requests that run at once."""
    shares_context: bool = False
    """Whether the requests of a batch may have to fit into one context together."""


def _count(document: object, key: str) -> int | None:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, int) and value > 0 else None


async def _listed(get: Get, model: str | None) -> tuple[str | None, int | None]:
    """The model to use, and its context."""
    entries = (await get("/v1/models")).get("data")
    for entry in entries if isinstance(entries, list) else ():
        if (name := text_at(entry, "id")) and model in (None, name):
            return name, _count(entry, "max_model_len")
    return model, None


async def _llama_cpp(get: Get, model: str | None) -> ServerTraits:
    props = await get("/props")
    return ServerTraits(
        "total_slots" in props,
        model or text_at(props, "model_path"),
        _count(props.get("default_generation_settings"), "n_ctx"),
        _count(props, "total_slots"),
        # With a unified cache each slot reports the whole context, and /props does not say which kind it is.
        shares_context=True,
    )


async def _furiosa_llm(get: Get, model: str | None) -> ServerTraits:
    return ServerTraits("furiosa-llm" in await get("/version"), *await _listed(get, model))


async def _sglang(get: Get, model: str | None) -> ServerTraits:
    # vLLM's development mode has a /server_info too, without a version.
    info = await get("/server_info") or await get("/get_server_info")
    name, context = await _listed(get, model)
    context = context or _count(info, "context_length")
    return ServerTraits("version" in info, name, context, _count(info, "max_running_requests"))


async def _vllm(get: Get, model: str | None) -> ServerTraits:
    # Other servers have a /version as well, and list no context.
    _, context = await _listed(get, None)
    return ServerTraits("version" in await get("/version") and context is not None, *await _listed(get, model))


async def _openai(get: Get, model: str | None) -> ServerTraits:
    return ServerTraits("data" in await get("/v1/models"), *await _listed(get, model))


DETECTORS: dict[str, Callable[[Get, str | None], Awaitable[ServerTraits]]] = {
    "llama.cpp": _llama_cpp,
    "furiosa-llm": _furiosa_llm,
    "sglang": _sglang,
    "vllm": _vllm,
    "openai": _openai,
}
"""In the order to try them: the later ones also fit engines that imitate them."""
