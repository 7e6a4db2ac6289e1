"""Engines encode a request and decode a reply. Nothing outside this package knows one by name."""

from parity_runner.engines.engine import Engine
from parity_runner.engines.llama_cpp import LlamaCpp
from parity_runner.engines.openai import OpenAi
from parity_runner.engines.vllm import Vllm

ENGINES: dict[str, Engine] = {"llama.cpp": LlamaCpp(), "vllm": Vllm(), "openai": OpenAi()}
