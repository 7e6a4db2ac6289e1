"""AIPerf and GuideLLM, each in an environment of its own, and how each is run and read."""

import sys
from pathlib import Path

from testbed import cache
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
