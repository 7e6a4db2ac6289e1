"""Random batches of prompts that are cuts of one text. All requests of one length must give one output."""

import random
from itertools import chain, count, islice
from typing import Annotated, Self

from pydantic import Field, model_validator

from parity_runner.model.fields import Problem
from parity_runner.model.waves import Cell, Wave, twins
from parity_runner.workloads.kind import Length, Lengths, Repeats, Width, WorkloadContext, WorkloadKind


class SharedPrefix(WorkloadKind):
    """Random batches over shared prefixes."""

    name = "sharedPrefix"
    needs = ("token IDs",)

    prefix_tokens: Lengths = (16, 64, 255, 513)
    """The length of each group's prompt."""
    output_tokens: Length = 32
    """The output length."""
    batches: Repeats = 8
    """Random batches per block. Each is sent as a checked and as a timed wave."""
    max_batch_size: Annotated[Width, Field(ge=2)] = 16
    """The size of the first batch. The others have from 2 to this many requests."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.prefix_tokens) > self.max_batch_size + 2 * (self.batches - 1):
            raise Problem(("batches",), "are too few to send every one of prefixTokens; raise them, or maxBatchSize")
        return self

    def size(self, rows: int | None) -> int:
        return 2 * self.batches * self.max_batch_size

    def cells(self, context: WorkloadContext) -> list[Cell]:
        groups = [
            context.request(f"prefix{length}", context.prompt(0, length, stem=True), self.output_tokens)
            for length in self.prefix_tokens
        ]
        chance = random.Random(f"{context.seed}/{context.name}").random
        cell = f"{context.name}/batches"
        waves: list[Wave] = []
        # Every group comes once before chance takes over, so that none is left out.
        draws = chain(groups, (groups[int(chance() * len(groups))] for _ in count()))
        for number in range(self.batches):
            size = 2 + int(chance() * (self.max_batch_size - 1)) if number else self.max_batch_size
            batch = tuple(islice(draws, size))
            waves += twins(cell, number, batch, cache="Shared")
        return [
            Cell(cell, {"prefixTokens": list(self.prefix_tokens), "outputTokens": self.output_tokens}, tuple(waves))
        ]
