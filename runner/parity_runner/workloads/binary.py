"""Any POST whose reply is compared byte for byte, such as speech audio."""

from typing import Annotated

from pydantic import Field

from parity_runner.model.sources import Text
from parity_runner.model.waves import Cell, Wave
from parity_runner.request_kinds.post import MediaType, Post, Route
from parity_runner.workloads.kind import Repeats, Widths, WorkloadContext, WorkloadKind


class Binary(WorkloadKind):
    """Any POST, compared byte for byte."""

    name = "binary"
    evidence = ("bytes",)
    takes_prompts = False

    path: Route = "/v1/audio/speech"
    """The route to post to."""
    bodies: Annotated[tuple[Text, ...], Field(min_length=1, max_length=256)]
    """The requests' bodies, exactly as they are sent. They fill the slots in turn."""
    content_type: MediaType = "application/json"
    """Their media type."""
    concurrency: Widths = (1,)
    """How many are sent at once. Above 1, the server needs a running gauge or must stream its replies."""
    repeats: Repeats = 1
    """How often each cell's waves are sent per block."""

    def size(self, rows: int | None) -> int:
        return 2 * sum(max(width, len(self.bodies)) for width in self.concurrency) * self.repeats

    def cells(self, context: WorkloadContext) -> list[Cell]:
        posts = [
            context.request(f"body{number}", Post(self.path, body, self.content_type), 0)
            for number, body in enumerate(self.bodies)
        ]
        cells = []
        for width in self.concurrency:
            cell = f"{context.name}/c{width}"
            starts = [*range(0, len(posts), width)] * self.repeats
            waves: list[Wave] = []
            for number, start in enumerate(starts):
                batch = tuple(posts[(start + slot) % len(posts)] for slot in range(width))
                waves.append(Wave("checked", batch, cell=cell, repeat=number))
                waves.append(Wave("timed", batch, cell=cell, repeat=number))
            cells.append(Cell(cell, {"path": self.path, "concurrency": width}, tuple(waves)))
        return cells
