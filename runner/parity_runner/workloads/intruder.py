"""One request's prefill, let into the batch at a chosen decode step of another."""

from itertools import product
from typing import Self

from pydantic import model_validator

from parity_runner.model.fields import Problem
from parity_runner.model.waves import Cell, Wave
from parity_runner.workloads.kind import Length, Lengths, Repeats, WorkloadContext, WorkloadKind

_INTRUDER_TOKENS = (15, 255)


class Intruder(WorkloadKind):
    """Another request's prefill at a chosen decode step."""

    name = "intruder"
    needs = ("token IDs",)

    input_tokens: Length | None = None
    """The target's prompt length. By default 128, or the workload's first prompt whole."""
    output_tokens: Length = 64
    """The target's output length. Leave room after atToken: a flip can come 100 tokens later."""
    intruder_tokens: Lengths | None = None
    """The intruder's prompt lengths. By default 15 and 255, or the workload's second prompt whole."""
    at_token: Lengths = (4, 16)
    """The intruder is sent when this many of the target's tokens have arrived."""
    repeats: Repeats = 1
    """Waves per cell and block."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if max(self.at_token) + 2 > self.output_tokens:
            raise Problem(("atToken",), f"{max(self.at_token)} leaves the target no tokens; raise outputTokens")
        return self

    def size(self, rows: int | None) -> int:
        return 2 * len(self.intruder_tokens or _INTRUDER_TOKENS) * len(self.at_token) * self.repeats

    def cells(self, context: WorkloadContext) -> list[Cell]:
        target = context.request("target", context.prompt(0, self.input_tokens), self.output_tokens)
        cells = []
        for length, at in product(context.lengths(self.intruder_tokens, _INTRUDER_TOKENS), self.at_token):
            label = f"intruder{length or ''}"
            # With one token of output it takes part in no step but those of its prefill.
            intruder = context.request(label, context.prompt(1, length), 1, check=None, release_at=at)
            cell = f"{context.name}/{label}-at{at}"
            waves = (Wave("checked", (target, intruder), True, cell, repeat) for repeat in range(self.repeats))
            params = {"inputTokens": self.input_tokens, "outputTokens": self.output_tokens}
            cells.append(
                Cell(
                    cell, params | {"intruderTokens": length, "atToken": at}, tuple(waves), exercises=("shared steps",)
                )
            )
        return cells
