"""Whatever a spec compares, damage to any field of a reply leaves no Pass. tests/support/damage.py has exemptions."""

import pytest

from tests.support.damage import assert_no_damage_passes
from tests.support.specs import experiment, server

EVERY_CHOICE = (["tokens", "text"], ["tokens", "text", "logprobs"], ["tokens"], ["text"], ["logprobs"])
CASES = [
    *((engine, compare) for engine in ("llama.cpp", "vllm", "sglang") for compare in EVERY_CHOICE),
    ("furiosa-llm", ["tokens", "text", "logprobs"]),
    ("openai", ["text"]),
    ("openai", ["text", "logprobs"]),
]


@pytest.mark.parametrize(
    ("engine", "compare"), CASES, ids=lambda value: value if isinstance(value, str) else "+".join(value)
)
@pytest.mark.thorough(
    but=["llama.cpp-tokens+text]", "vllm-tokens+text+logprobs", "sglang-tokens+text]", "furiosa-llm", "openai-text]"]
)
def test_no_damage_leaves_a_pass(lab, engine, compare):
    tolerated = ["CacheNotIsolated"] if engine == "openai" else []
    settings = server(engine, *["--no-enable-prefix-caching"] * (engine == "furiosa-llm"))

    assert_no_damage_passes(lab, experiment(server=settings, compare=compare, gates={"tolerate": tolerated}))
