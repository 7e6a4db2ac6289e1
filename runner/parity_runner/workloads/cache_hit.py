"""A lone request whose prefix is in the cache, against the same request with an empty cache."""

from typing import Annotated

from pydantic import Field

from parity_runner.model.fields import Whole
from parity_runner.model.waves import Cell, Wave
from parity_runner.workloads.kind import Length, Lengths, Repeats, WorkloadContext, WorkloadKind

_PREFIX_TOKENS = (64, 100, 257)


class CacheHit(WorkloadKind):
    """A cached prefix against an uncached one."""

    name = "cacheHit"
    needs = ("token IDs",)

    prefix_tokens: Lengths = _PREFIX_TOKENS
    """How much of the prompt is cached beforehand. It must fill at least one of the cache's blocks. Of the
    default's lengths, only the longest must."""
    suffix_tokens: Annotated[Whole, Field(ge=0, le=1 << 20)] = 40
    """How much follows the prefix."""
    output_tokens: Length = 32
    """The output length."""
    repeats: Repeats = 1
    """Hits per cell and block."""

    def size(self, rows: int | None) -> int:
        return 2 * len(self.prefix_tokens) * self.repeats

    def cells(self, context: WorkloadContext) -> list[Cell]:
        cells = []
        for length in self.prefix_tokens:
            prefix = context.request(f"fill{length}", context.prompt(0, length, stem=True), 1, check=None)
            prompt = context.prompt(0, length + self.suffix_tokens, stem=True)
            whole = context.request(f"prefix{length}", prompt, self.output_tokens)
            cell = f"{context.name}/prefix{length}"
            waves: list[Wave] = []
            for repeat in range(self.repeats):
                waves.append(Wave("setup", (prefix,), cache="Fill"))
                waves.append(Wave("checked", (whole,), cell=cell, repeat=repeat, cache="Hit"))
            params = {"prefixTokens": length, "suffixTokens": self.suffix_tokens}
            # Baselines hold the default's requests, so it cannot follow a server's block size.
            if self.prefix_tokens == _PREFIX_TOKENS and length < max(_PREFIX_TOKENS):
                params["optional"] = True
            cells.append(Cell(cell, params, tuple(waves)))
        return cells
