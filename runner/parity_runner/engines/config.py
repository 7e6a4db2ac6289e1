"""How a server is set up, as far as that decides what a load can exercise."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from pydantic import Field

from parity_runner.base.document import Document

_SUFFIXES = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}


class EngineConfig(Document):
    """None means that the server does not tell."""

    engines: int | None = None
    """Data-parallel engines, each with batches of its own."""
    speculates: bool | None = None
    """Whether it uses speculative decoding."""
    shares_steps: bool | None = None
    """Whether one request's prefill can run in a step that decodes others."""
    prefill_chunk: int | None = None
    """The most prompt tokens in one step."""
    cache_block: int | None = None
    """The fewest tokens that the prefix cache can serve."""
    cache_tokens: int | None = Field(None, exclude_if=lambda tokens: tokens is None)
    """How many tokens the KV cache holds."""
    gauge_is_stale: bool = False
    """The running gauge is not set in every step, so it may show an earlier wave."""


@dataclass(frozen=True)
class CommandLine:
    """What a server was started with. It is empty for one that was running already."""

    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def value(self, *names: str) -> str | None:
        """The word after the last of these flags, also within a shell's script; or else one of these variables."""
        flags = "|".join(re.escape(name).replace(r"\-", "[-_]") for name in names if name.startswith("-"))
        found = re.findall(rf"(?<!\S)(?:{flags})(?:\.\S*)?(?!\w|-)(?=[=\s]*['\"]?([^\s'\"]*))", " ".join(self.command))
        return found[-1] if flags and found else next((self.env[name] for name in names if self.env.get(name)), None)

    @property
    def engines(self) -> int | None:
        return self.count("--data-parallel-size", "-dp", "--dp-size", "--dp")

    def cards(self, *dimensions: Sequence[str]) -> int:
        """Each dimension lists the flags of one kind of parallelism."""
        return prod(self.count(*names) or 1 for names in dimensions)

    def count(self, *names: str) -> int | None:
        return whole_number(self.value(*names))


def whole_number(text: str | None) -> int | None:
    """vLLM reads 8k as 8,000 and 8K as 8,192."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([kKmM]?)", text or "")
    return (int(float(found[1]) * _SUFFIXES[found[2]]) or None) if found else None
