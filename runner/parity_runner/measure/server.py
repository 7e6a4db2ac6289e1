"""What measuring needs from whoever started the server: a local process or a pod."""

from dataclasses import dataclass
from typing import Protocol

from parity_runner.formats.records import Launch, Outcome


@dataclass(frozen=True)
class Fate:
    outcome: Outcome
    """Crashed if the server ended by itself, Interrupted if something else ended it."""
    message: str


class Stopped(Exception):
    """The attempt cannot go on."""

    def __init__(self, fate: Fate) -> None:
        super().__init__(fate.message)
        self.fate = fate


class RunningServer(Protocol):
    async def launch(self) -> tuple[str, Launch]:
        """Wait until the server's process exists. Gives its URL and what it runs on."""

    async def fate(self) -> Fate | None:
        """None while the server runs and nothing is ending it."""

    def log(self) -> str: ...
