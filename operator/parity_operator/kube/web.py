"""Serves /metrics, /healthz and /readyz from the operator's own event loop, so that a stuck loop fails them."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

_PIECES_PER_WRITE = 500


@asynccontextmanager
async def serving(port: int, results: Callable[[], list[bytes]], is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.StreamResponse:
        pieces = [generate_latest(), *results()]
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_LATEST})
        response.content_length = sum(map(len, pieces))
        # A scraper that disconnects is not an error.
        with suppress(ConnectionError):
            await response.prepare(request)
            for first in range(0, len(pieces), _PIECES_PER_WRITE):
                await response.write(b"".join(pieces[first : first + _PIECES_PER_WRITE]))
        return response

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_ready() else web.Response(status=503, text="reading the cluster\n")

    application = web.Application()
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=port).start()
        yield
    finally:
        await runner.cleanup()
