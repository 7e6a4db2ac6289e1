"""Sends one wave and records what came back. It never retries, reorders or drops a request."""

import asyncio
import hashlib
import json
import secrets
import time
from contextlib import suppress

import httpx

from parity_runner.engines.engine import Call
from parity_runner.errors import CouldNotRun
from parity_runner.measure.endpoint import Endpoint
from parity_runner.measure.outputs import Exchange, output_of
from parity_runner.plan import WorkloadPlan
from parity_runner.records import Inputs, WaveRecord
from parity_runner.redaction import Redactor
from parity_runner.spec.server import CacheMode
from parity_runner.wire.transport import Trace
from parity_runner.workloads.waves import Request, Wave

_RESET_RETRIES = 50


class _StartingLine:
    """Holds each request until all have connected or failed to, then lets them go in slot order."""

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


class Driver:
    def __init__(self, endpoint: Endpoint, inputs: Inputs, model: str | None, seed: int, redact: Redactor) -> None:
        self.cache_mode: CacheMode = "Disabled"
        self.unfinished: WaveRecord | None = None
        """What a wave had gathered when it was cancelled."""
        self._endpoint = endpoint
        self._inputs = inputs
        self._hashes = {
            key: hashlib.sha256(json.dumps(tokens).encode()).hexdigest() for key, tokens in inputs.prompts.items()
        }
        self._model = model
        self._seed = seed
        self._redact = redact
        self._origin = time.perf_counter()
        self._hits: int | None = None
        self._reset_retries = _RESET_RETRIES

    async def send(self, workload: WorkloadPlan, wave: Wave) -> WaveRecord:
        endpoint = self._endpoint
        reset = self.cache_mode == "Reset" and await self._reset_cache()
        hits_before = await endpoint.metric(endpoint.engine.hit_counter) if self._hits is None else self._hits
        exchanges = [self._prepare(workload, wave, request) for request in wave.requests]
        running: list[int] = []

        def record(hits: int | None) -> WaveRecord:
            return WaveRecord(
                workload=workload.name,
                role=wave.role,
                cell=wave.cell,
                repeat=wave.repeat,
                streamed=wave.streamed,
                running=running,
                cache_reset=reset,
                cache_hits=hits,
                outputs=[output_of(each, endpoint.engine, self._origin, self._redact) for each in exchanges],
            )

        try:
            # Polling would disturb a timed wave, whose streams show their own overlap.
            await self._burst(exchanges, running if len(exchanges) > 1 and not wave.streamed else None)
            self._hits = await endpoint.metric(endpoint.engine.hit_counter)
        except asyncio.CancelledError:
            self.unfinished = record(None)
            raise
        if hits_before is None or self._hits is None or self._hits < hits_before:
            return record(None)
        return record(self._hits - hits_before)

    def _prepare(self, workload: WorkloadPlan, wave: Wave, request: Request) -> Exchange:
        call = Call(
            prompt=self._inputs.prompts[request.prompt.key],
            output_tokens=request.output_tokens,
            streamed=wave.streamed,
            logprobs="logprobs" in workload.compare and not wave.streamed,
            seed=self._seed,
            model=self._model,
            salt=secrets.token_hex(16) if self.cache_mode == "Salt" else None,
        )
        return Exchange(request.key, self._hashes[request.prompt.key], call, Trace(), time.perf_counter())

    async def _burst(self, exchanges: list[Exchange], running: list[int] | None) -> None:
        line = _StartingLine(len(exchanges))
        async with asyncio.TaskGroup() as group:
            sends = [group.create_task(self._exchange(each, line, slot)) for slot, each in enumerate(exchanges)]
            if running is not None:
                watcher = group.create_task(self._watch_gauge(running, line, len(exchanges)))
                await asyncio.wait(sends)
                watcher.cancel()

    async def _exchange(self, exchange: Exchange, line: _StartingLine, slot: int) -> None:
        path, body = self._endpoint.engine.encode(exchange.call)
        exchange.trace.release = lambda: line.wait(slot)
        try:
            await self._endpoint.client.post(path, json=body, extensions={"timing": exchange.trace})
            exchange.failure = None
        except httpx.HTTPError as error:
            exchange.failure = str(error)
        finally:
            exchange.trace.ended = exchange.trace.ended or time.perf_counter()
            line.arrive(slot)

    async def _watch_gauge(self, running: list[int], line: _StartingLine, size: int) -> None:
        await line.opened()
        pause = 0.002
        while size not in running:
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.1)
            if reading := await self._endpoint.metric(self._endpoint.engine.running_gauge):
                running.append(reading)

    async def _reset_cache(self) -> bool:
        with suppress(CouldNotRun):
            for retries in range(self._reset_retries, -1, -1):
                if await self._endpoint.engine.reset_cache(self._endpoint.ask):
                    return True
                if retries:
                    await asyncio.sleep(0.1)
            # This server is not merely busy, and waiting again before every wave would add minutes.
            self._reset_retries = 0
        return False
