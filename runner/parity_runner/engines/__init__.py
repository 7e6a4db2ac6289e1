"""Engines encode a request and decode a reply. Elsewhere, only the spec and `parity check` name one."""

from parity_runner.engines.engine import Engine
from parity_runner.engines.furiosa_llm import FuriosaLlm
from parity_runner.engines.llama_cpp import LlamaCpp
from parity_runner.engines.openai import OpenAi
from parity_runner.engines.sglang import Sglang
from parity_runner.engines.vllm import Vllm

ENGINES: dict[str, Engine] = {
    "llama.cpp": LlamaCpp(),
    "vllm": Vllm(),
    "sglang": Sglang(),
    "furiosa-llm": FuriosaLlm(),
    "openai": OpenAi(),
}
