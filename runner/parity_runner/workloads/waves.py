"""What a workload plans: cells, their waves, and the requests in those."""

from dataclasses import dataclass
from typing import Literal, Protocol

Role = Literal["probe", "warmup", "before", "checked", "timed", "after"]


@dataclass(frozen=True)
class Prompt:
    """A synthetic prompt. Its key and the experiment's seed choose its words."""

    key: str
    tokens: int


@dataclass(frozen=True)
class Request:
    """Requests with one key have one input and one setting, so they must give one output."""

    key: str
    prompt: Prompt
    output_tokens: int


@dataclass(frozen=True)
class Wave:
    role: Role
    requests: tuple[Request, ...]
    streamed: bool = False
    cell: str | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Cell:
    id: str
    params: dict[str, int]
    concurrency: int
    waves: tuple[Wave, ...]


class Recipe(Protocol):
    def cells(self, workload: str) -> list[Cell]: ...

    def size(self) -> int:
        """How many requests the cells hold, found without building them."""
