"""Asks a server's container for its cards' counters, on the port that serve.sh listens on."""

import asyncio
from contextlib import closing, suppress

from parity_runner.devices.counters import Reading
from parity_runner.devices.reading import MAX_OUTPUT_BYTES, TIMEOUT_SECONDS, reading_of

_CONNECT_SECONDS = 3


async def ask_for_reading(node: str, host: str, port: int, key: str, timeout: float = TIMEOUT_SECONDS) -> Reading:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            replies, requests = await _connect(host, port)
    except (OSError, OverflowError):
        return Reading(problem=f"port {port} of the server's pod could not be reached; let the runner's pod reach it")
    output = b""
    with closing(requests):
        try:
            async with asyncio.timeout(timeout):
                requests.write(f"{key}\n".encode())
                while len(output) < MAX_OUTPUT_BYTES and not output.endswith(b"\nend\n"):
                    if not (data := await replies.read(1 << 16)):
                        break
                    output += data
        except TimeoutError:
            return Reading(problem=f"the reader gave no answer in {timeout:g}s")
        except OSError:
            pass  # What did arrive lacks its last line.
    return reading_of(node, output.decode(errors="replace"))


async def _connect(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """The listener starts beside the server, and a quick server can be ready first."""
    while True:
        with suppress(ConnectionRefusedError):
            return await asyncio.open_connection(host, port)
        await asyncio.sleep(0.05)
