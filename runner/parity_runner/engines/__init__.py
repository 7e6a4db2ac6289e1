"""The engines. Each module detects its server, encodes a completion and decodes the reply."""

from parity_runner.base.registry import registered
from parity_runner.engines.engine import Engine

_CLASSES = registered(
    __name__,
    "llama_cpp.LlamaCpp",
    "vllm.Vllm",
    "sglang.Sglang",
    "furiosa_llm.FuriosaLlm",
    "ollama.Ollama",
    "openai.OpenAi",
)

ENGINES: dict[str, Engine] = {name: engine() for name, engine in _CLASSES.items()}
IN_DETECTION_ORDER = sorted(ENGINES.values(), key=lambda engine: engine.detection_order)
