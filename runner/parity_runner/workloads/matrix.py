"""The matrix: bursts of different prompts, for every combination of lengths and concurrency."""

from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from parity_runner.spec.fields import Section, Whole, refuse_repeats
from parity_runner.workloads.waves import Cell, Prompt, Request, Wave

_Axis = Field(min_length=1, max_length=64)
_Length = Annotated[Whole, Field(ge=1, le=1 << 20)]


class Matrix(Section):
    input_tokens: Annotated[tuple[_Length, ...], _Axis] = (128,)
    """Prompt lengths, in tokens."""
    output_tokens: Annotated[tuple[_Length, ...], _Axis] = (64,)
    """Output lengths, in tokens. The end-of-sequence token does not stop a request."""
    concurrency: Annotated[tuple[Annotated[Whole, Field(ge=1, le=4096)], ...], _Axis] = (1, 4, 16)
    """How many requests are sent at once."""
    repeats: Annotated[Whole, Field(ge=1, le=1000)] = 1
    """Checked waves, and as many timed waves, per cell and block."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_repeats(self.input_tokens, "inputTokens", "list it once")
        refuse_repeats(self.output_tokens, "outputTokens", "list it once")
        refuse_repeats(self.concurrency, "concurrency", "list it once, and raise repeats for more waves")
        return self

    def size(self) -> int:
        return len(self.input_tokens) * len(self.output_tokens) * sum(self.concurrency) * 2 * self.repeats

    def cells(self, workload: str) -> list[Cell]:
        settings = product(self.input_tokens, self.output_tokens, self.concurrency)
        return [self._cell(workload, *setting) for setting in settings]

    def _cell(self, workload: str, length: int, output: int, concurrency: int) -> Cell:
        # Slot n has one prompt at every concurrency, so cells share their references.
        requests = tuple(
            Request(f"{workload}/in{length}-out{output}/{slot}", Prompt(f"in{length}/{slot}", length), output)
            for slot in range(concurrency)
        )
        cell = f"{workload}/in{length}-out{output}-c{concurrency}"
        waves: list[Wave] = []
        for repeat in range(self.repeats):
            waves.append(Wave("checked", requests, cell=cell, repeat=repeat))
            waves.append(Wave("timed", requests, streamed=True, cell=cell, repeat=repeat))
        params = {"inputTokens": length, "outputTokens": output, "concurrency": concurrency}
        return Cell(cell, params, concurrency, tuple(waves))
