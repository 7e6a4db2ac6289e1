"""The server under test, as a local process or a pod: waiting until it is ready, and finding out why it stopped."""

import asyncio
import time
from dataclasses import dataclass
from typing import Protocol

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import shortened
from parity_runner.client.endpoint import Endpoint
from parity_runner.formats.records import Launch, Outcome
from parity_runner.model.fields import seconds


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


async def await_ready(server: RunningServer, endpoint: Endpoint, startup: str, redact: Redactor) -> None:
    deadline = time.monotonic() + seconds(startup)
    pause = 0.02
    while sickness := await endpoint.sickness():
        if fate := await server.fate():
            if fate.outcome != "Crashed":
                raise Stopped(fate)
            raise CouldNotRun(f"{fate.message} before it was ready{last_words(server, redact)}")
        if endpoint.locked_out:
            raise CouldNotRun(f"{sickness}; check that server.apiKeyEnv names a variable with the server's API key")
        if time.monotonic() > deadline:
            raise CouldNotRun(
                f"the server was not ready after {startup} ({sickness}); check that it listens on "
                f"$(HOST) and $(PORT), or raise timeouts.startup{last_words(server, redact)}"
            )
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, 0.5)


async def examine(server: RunningServer, endpoint: Endpoint, patience: str) -> Fate | None:
    """None if the server is well, or gets well in time."""
    deadline = time.monotonic() + seconds(patience)
    while True:
        sickness = await endpoint.sickness()
        if fate := await server.fate():
            return fate
        if not sickness:
            return None
        if time.monotonic() > deadline:
            return Fate("Crashed", f"the server stayed unhealthy for {patience} ({sickness})")
        await asyncio.sleep(0.1)


def last_words(server: RunningServer, redact: Redactor) -> str:
    lines = [line for line in server.log().splitlines()[-50:] if line.strip()][-8:]
    return "".join([". Its log ends:", *(f"\n  {shortened(redact(line), 300)}" for line in lines)]) if lines else ""
