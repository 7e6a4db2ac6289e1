"""The matrix: every combination of lengths and concurrency."""

from itertools import product
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from parity_runner.model.fields import Flag, Problem, Section, Whole
from parity_runner.model.waves import Cell, Request, Wave, twins
from parity_runner.workloads.kind import Lengths, Repeats, Width, Widths, WorkloadContext, WorkloadKind


class Range(Section):
    first: Width = Field(1, alias="from")
    """The smallest."""
    to: Width
    """The largest."""
    step: Width = 1
    """The distance between two."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.first > self.to:
            raise Problem(("to",), "is below from; swap them")
        return self


class Matrix(WorkloadKind):
    """Every combination of input length, output length and concurrency."""

    name = "matrix"

    input_tokens: Lengths | None = None
    """Prompt lengths, in tokens. By default 128, or each of the workload's own prompts whole."""
    output_tokens: Lengths = (64,)
    """Output lengths, in tokens. The end-of-sequence token does not stop a request."""
    concurrency: Widths | None = None
    """How many requests run at once. By default 1, 4 and 16, unless batchSizes is given."""
    batch_sizes: Range | None = None
    """A range of further concurrencies, such as 1 to 50."""
    arrival: Literal["Burst", "ClosedLoop"] = "Burst"
    """Burst sends a wave's requests together. ClosedLoop sends the next whenever one has finished."""
    requests: Annotated[Whole, Field(ge=1, le=100_000)] | None = None
    """How many prompts a cell sends, at least its concurrency. By default all of the workload's own, or else one
    burst, or four times the concurrency in a closed loop."""
    mix_lengths: Flag = False
    """Mixes all of inputTokens within each wave, in place of a cell for each."""
    identical_prompts: Flag = False
    """Gives every slot of a wave the same prompt."""
    repeats: Repeats = 1
    """How often each cell's checked and timed waves are sent per block."""

    @property
    def _widths(self) -> list[int]:
        sizes = self.batch_sizes
        ranged = range(sizes.first, sizes.to + 1, sizes.step) if sizes else ()
        return list(dict.fromkeys([*(self.concurrency or (() if sizes else (1, 4, 16))), *ranged]))

    def _count(self, width: int, rows: int | None) -> int:
        given = None if self.identical_prompts else rows
        mixed = len(self.input_tokens or ()) if self.mix_lengths else 0
        return max(width, mixed, self.requests or given or (4 * width if self.arrival == "ClosedLoop" else 0))

    def size(self, rows: int | None) -> int:
        shapes = (len(self.input_tokens) if self.input_tokens and not self.mix_lengths else 1) * len(self.output_tokens)
        return shapes * sum(self._count(width, rows) for width in self._widths) * 2 * self.repeats

    def cells(self, context: WorkloadContext) -> list[Cell]:
        lengths = context.lengths(self.input_tokens)
        groups = [lengths] if self.mix_lengths else [[length] for length in lengths]
        return [self._cell(context, *setting) for setting in product(groups, self.output_tokens, self._widths)]

    def _cell(self, context: WorkloadContext, lengths: list[int | None], output: int, width: int) -> Cell:
        def request(position: int) -> Request:
            # Slot n has one prompt at every concurrency, so cells share their references.
            slot = 0 if self.identical_prompts else position
            length = lengths[position % len(lengths)]
            return context.request(f"in{length or ''}-out{output}/{slot}", context.prompt(slot, length), output)

        requests = tuple(map(request, range(self._count(width, len(context.rows or ())))))
        shape = "mixed" if len(lengths) > 1 else f"in{lengths[0]}" if lengths[0] else "given"
        cell = f"{context.name}/{shape}-out{output}-c{width}"
        looped = self.arrival == "ClosedLoop"
        # The last burst is filled up from the start, or its prompts would never meet this load.
        ring = requests + requests[:width]
        bursts = [ring[at : at + width] for at in range(0, len(requests), width)]
        batches = [requests] if looped else bursts
        waves: list[Wave] = []
        for number, batch in enumerate(batches * self.repeats):
            # Equal prompts in one batch may share their prefix; that is the load that was asked for.
            shared = self.identical_prompts and len(batch) > 1
            waves += twins(
                cell, number, batch, limit=width if looped else None, cache="Shared" if shared else "Isolated"
            )
        params = {
            "inputTokens": lengths if len(lengths) > 1 else lengths[0],
            "outputTokens": output,
            "concurrency": width,
        }
        return Cell(cell, params, tuple(waves))
