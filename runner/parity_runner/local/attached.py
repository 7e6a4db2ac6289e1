"""A server that is running already. Nothing is known of its process, its log or its device."""

import asyncio
from urllib.parse import urlsplit

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.ports import port_of
from parity_runner.devices.counters import CardReadings, Reading
from parity_runner.formats.records import Launch
from parity_runner.measure.server import ExitCause

_CONNECT_SECONDS = 10


async def require_listener(url: str) -> None:
    """Nobody is starting this server, so waiting out timeouts.startup would only hide a wrong address."""
    try:
        parts = urlsplit(url)
        port = port_of(parts.scheme, parts.port)
        async with asyncio.timeout(_CONNECT_SECONDS):
            socket, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, parts.hostname or "", port)
    except OSError as error:
        cause = error.strerror or str(error) or "timed out"
        raise CouldNotRun(f"{url}: could not connect ({cause}); check the address, and that the server is up") from None
    except ValueError as error:
        raise BadInput(f"{url}: {error}; write the server's address, like http://localhost:8000") from None
    socket.close()


class AttachedServer:
    card_readings: CardReadings | None = None

    def __init__(self, url: str) -> None:
        # People copy the base URL from an OpenAI client's settings.
        self.url = url.rstrip("/").removesuffix("/v1")

    async def launch(self) -> tuple[str, Launch]:
        await require_listener(self.url)
        return self.url, Launch(
            command=[],
            env={},
            file_hashes={},
            node=urlsplit(self.url).netloc,
            devices=[],
            attached=True,
            device_problem="the server was running already",
        )

    async def exit_cause(self) -> ExitCause | None:
        return None

    async def read_cards(self) -> Reading:
        return Reading(problem="the server was running already")

    def log(self) -> str:
        return ""
