"""AIPerf and GuideLLM, each in an environment of its own, and how each is run and read."""

import json
import sys
from pathlib import Path

from benchmarks.clock_server import MODEL
from benchmarks.experiments import OUTPUT_TOKENS, PROMPT_TOKENS
from benchmarks.metering import Cost, metered
from testbed import cache, model
from testbed.processes import call

# GuideLLM needs PyTorch, and does not use it here.
PEERS = {"AIPerf": ("aiperf==0.13.0",), "GuideLLM": ("guidellm==0.8.1", "torch==2.13.0")}


def program(peer: str) -> Path:
    def build(directory: Path) -> None:
        cache.note(f"installing {' and '.join(PEERS[peer])}")
        call(sys.executable, "-m", "venv", directory)
        call(directory / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", *PEERS[peer])

    key = cache.digest(sys.version, *PEERS[peer])
    return cache.entry(f"peers/{peer.lower()}-{key}", build) / "bin" / peer.lower()


def _environment(directory: Path) -> dict[str, str]:
    """With the tokenizer in a cache of its own, so that neither has a reason to leave the machine."""
    cached, revision = directory / "hub" / f"models--{model.REPOSITORY.replace('/', '--')}", "0" * 40
    for part in ("refs", "snapshots"):
        (cached / part).mkdir(parents=True)
    (cached / "refs" / "main").write_text(revision)
    (cached / "snapshots" / revision).symlink_to(model.checkpoint())
    switches = ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_DATASETS_OFFLINE", "DO_NOT_TRACK")
    return dict.fromkeys(switches, "1") | {
        "HOME": str(directory),
        "HF_HOME": str(directory),
        "HF_HUB_CACHE": str(cached.parent),
        "NO_PROXY": "127.0.0.1",
    }


def aiperf(port: int, streams: int, waves: int, directory: Path) -> tuple[Cost, list[float]]:
    settings = {
        "model": MODEL,
        "url": f"http://127.0.0.1:{port}",
        "endpoint-type": "completions",
        "tokenizer": model.REPOSITORY,
        "concurrency": streams,
        "request-count": streams * waves,
        "synthetic-input-tokens-mean": PROMPT_TOKENS,
        "output-tokens-mean": OUTPUT_TOKENS,
        "artifact-dir": directory,
        "ui-type": "none",
    }
    flags = ("--streaming", "--no-gpu-telemetry", "--no-server-metrics", *(f"--{k}={v}" for k, v in settings.items()))
    cost = metered(program("AIPerf"), "profile", *flags, env=_environment(directory))
    records = map(json.loads, (directory / "profile_export.jsonl").read_text().splitlines())
    return cost, [each["metrics"]["time_to_first_token"]["value"] / 1000 for each in records]


def guidellm(port: int, streams: int, waves: int, directory: Path) -> tuple[Cost, list[float]]:
    settings = {
        "backend": f"openai_http,target=http://127.0.0.1:{port},model={MODEL},request_format=/v1/completions",
        "profile": f"concurrent,streams={streams}",
        "constraint": f"max_requests,count={streams * waves}",
        "tokenizer": f"huggingface_auto,model={model.REPOSITORY}",
        "data": f"synthetic_text,prompt_tokens={PROMPT_TOKENS},output_tokens={OUTPUT_TOKENS}",
        "output": f"json,path={directory / 'result.json'}",
    }
    flags = ("--disable-console", *(f"--{name}=kind={value}" for name, value in settings.items()))
    cost = metered(program("GuideLLM"), "run", *flags, env=_environment(directory))
    (result,) = json.loads((directory / "result.json").read_text())["benchmarks"]
    return cost, [each["time_to_first_token_ms"] / 1000 for each in result["requests"]["successful"]]
