"""The openai engine against a real `transformers serve`, if PARITY_TRANSFORMERS names that executable."""

import os

import pytest

from tests.support.bundles import records
from tests.support.lab import Lab
from tests.support.specs import experiment, matrix

TRANSFORMERS = os.environ.get("PARITY_TRANSFORMERS")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@pytest.mark.skipif(not TRANSFORMERS, reason="PARITY_TRANSFORMERS names no transformers executable")
def test_every_reply_is_read_whole(lab: Lab) -> None:
    settings = {
        "engine": "openai",
        "model": MODEL,
        "command": [TRANSFORMERS, "serve", MODEL, "--continuous-batching", "--device", "cpu"],
        "args": ["--cb-num-blocks", "32", "--cb-max-batch-tokens", "256", "--host", "$(HOST)", "--port", "$(PORT)"],
    }
    workloads = [matrix(inputs=(12,), outputs=(8,), concurrency=(4,))]
    result = lab.run(experiment({"name": "a"}, server=settings, workloads=workloads), env=QUIET)

    # Whether a batch changes the text depends on the CPU. The server never says what its cache did.
    assert {finding["reason"] for finding in result.findings()} - {"BatchDependent"} == {"CacheNotIsolated"}
    outputs = [output for wave in records(lab.bundle) for output in wave["outputs"]]
    assert {output["finishReason"] for output in outputs} <= {"length", "stop"}
    assert all(output["tokenCount"] and output["promptTokens"] for output in outputs)
    assert len({output.get("text") for output in outputs}) >= 4
