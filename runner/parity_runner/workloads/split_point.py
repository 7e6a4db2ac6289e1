"""A long prompt behind one neighbour, whose length moves the points at which the prompt's prefill is split."""

from parity_runner.model.waves import Cell, twins
from parity_runner.workloads.kind import Length, Lengths, Repeats, WorkloadContext, WorkloadKind


class SplitPoint(WorkloadKind):
    """A long prompt behind one neighbour."""

    name = "splitPoint"
    needs = ("token IDs",)

    input_tokens: Length | None = None
    """The long prompt's length, which must exceed the engine's prefill chunk. By default 3,000, or the workload's
    first prompt whole."""
    output_tokens: Length = 32
    """The output length of both requests."""
    neighbour_tokens: Lengths | None = None
    """The neighbours' lengths. By default two multiples of grid, and two lengths off it."""
    grid: Length = 64
    """The block size to suspect. Each cell's onGrid says whether its neighbour's length is a multiple."""
    repeats: Repeats = 1
    """Checked waves, and as many timed waves, per cell and block."""

    @property
    def _neighbours(self) -> list[int]:
        grid = self.grid
        return list(
            self.neighbour_tokens or dict.fromkeys([grid, grid + grid // 2 + 1, 4 * grid, 4 * grid + grid // 5 + 1])
        )

    def size(self, rows: int | None) -> int:
        return 4 * len(self._neighbours) * self.repeats

    def cells(self, context: WorkloadContext) -> list[Cell]:
        target = context.request("long", context.prompt(0, self.input_tokens, 3000), self.output_tokens)
        cells = []
        for length in self._neighbours:
            neighbour = context.request(f"neighbour{length}", context.prompt(1, length), self.output_tokens, check=None)
            cell = f"{context.name}/behind{length}"
            waves = (wave for repeat in range(self.repeats) for wave in twins(cell, repeat, (neighbour, target)))
            cells.append(
                Cell(
                    cell,
                    {"neighbourTokens": length, "onGrid": length % self.grid == 0},
                    tuple(waves),
                    exercises=("split prefill",),
                )
            )
        return cells
