"""Sends a wave's requests, each when its release rule says."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import httpx

from parity_runner.client.endpoint import Endpoint
from parity_runner.client.monitor import Monitor
from parity_runner.client.replies import Exchange, ReplyBuilder
from parity_runner.client.sse import MAX_EVENT_BYTES, events
from parity_runner.client.transport import WaveBytes
from parity_runner.engines.engine import Engine
from parity_runner.model.waves import Request


class _Barrier:
    """Holds each request until all have come this far or failed to, then lets them go in slot order."""

    def __init__(self, count: int) -> None:
        self._gates = [asyncio.Event() for _ in range(count)]
        self._absent = set(range(count))

    def arrive(self, slot: int) -> None:
        if slot in self._absent:
            self._absent.remove(slot)
            if not self._absent:
                asyncio.get_running_loop().call_soon(self._open)

    def _open(self) -> None:
        for gate in self._gates:
            gate.set()

    async def wait(self, slot: int) -> None:
        self.arrive(slot)
        await self._gates[slot].wait()

    async def opened(self) -> None:
        await self._gates[-1].wait()


class _TokenWatch:
    """Decodes one stream as it arrives, which no other request's is."""

    def __init__(self, engine: Engine, exchange: Exchange) -> None:
        self._take = partial((reply := ReplyBuilder()).take, engine, exchange.call)
        self._reply = reply
        self._pending = b""
        self._changed = asyncio.Event()
        self._over = False
        exchange.trace.on_chunk = self._feed

    def _feed(self, chunk: bytes) -> None:
        whole, _, self._pending = (self._pending + chunk).replace(b"\r\n", b"\n").rpartition(b"\n\n")
        if len(self._pending) > MAX_EVENT_BYTES:
            self._pending = b""
        # What is malformed is reported when the whole reply is decoded.
        with suppress(ValueError):
            for _, data in events([whole + b"\n\n"]):
                self._take(data, 0)
        self._changed.set()

    def end(self) -> None:
        self._over = True
        self._changed.set()

    async def reached(self, tokens: int) -> None:
        while not self._over and (self._reply.count or 0) < tokens:
            await self._changed.wait()
            self._changed.clear()


async def release(
    endpoint: Endpoint,
    monitor: Monitor,
    sent: Sequence[tuple[Request, Exchange]],
    width: int,
    running: list[int] | None,
) -> None:
    """The first `width` go together. Each later one connects and goes when another has finished."""
    if not sent:
        return
    load = WaveBytes()
    for _, exchange in sent:
        exchange.trace.load = load
    barrier, later = _Barrier(len(sent[:width])), iter(sent[width:])
    # Closing one request takes long enough to delay the last tokens of the others.
    finish = _Barrier(len(sent[:width]))
    watch = _TokenWatch(endpoint.engine, sent[0][1]) if any(request.release_at for request, _ in sent) else None

    async def go(slot: int, request: Request) -> None:
        await barrier.wait(slot)
        if watch and request.release_at:
            await watch.reached(request.release_at)

    async def fill(slot: int, request: Request, exchange: Exchange) -> None:
        if len(sent) <= width and not watch:
            exchange.trace.linger = partial(finish.wait, slot)
        try:
            await _exchange(endpoint, exchange, partial(go, slot, request))
        finally:
            barrier.arrive(slot)
            finish.arrive(slot)
            if watch and slot == 0:
                watch.end()
        for _, following in later:
            await _exchange(endpoint, following, None)

    async with asyncio.TaskGroup() as group:
        slots = [group.create_task(fill(slot, *pair)) for slot, pair in enumerate(sent[:width])]
        if running is not None:
            watcher = group.create_task(_watch_gauge(monitor, running, barrier, len(slots)))
            await asyncio.wait(slots)
            watcher.cancel()


async def _exchange(endpoint: Endpoint, exchange: Exchange, go: Callable[[], Awaitable[None]] | None) -> None:
    path, body, content_type = exchange.call.payload.encode(exchange.call, endpoint.engine)
    exchange.trace.release = go
    try:
        await endpoint.client.exchange(path, exchange.trace, (body, content_type))
        exchange.failure = None
    except httpx.HTTPError as error:
        exchange.failure = str(error)
    finally:
        exchange.trace.ended = exchange.trace.ended or time.perf_counter()


async def _watch_gauge(monitor: Monitor, running: list[int], barrier: _Barrier, size: int) -> None:
    await barrier.opened()
    pause = 0.002
    while size not in running:
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, 0.1)
        if reading := await monitor.largest_batch():
            running.append(reading)
