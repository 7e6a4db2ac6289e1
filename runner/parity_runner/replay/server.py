"""One start of an arm's server, or one visit to a running one, ready for waves."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.client.driver import Driver
from parity_runner.client.endpoint import Endpoint
from parity_runner.client.sockets import allow_sockets
from parity_runner.client.transport import TimingClient
from parity_runner.engines import ENGINES
from parity_runner.engines.config import EngineConfig
from parity_runner.formats.records import WaveRecord
from parity_runner.local.attached import AttachedServer
from parity_runner.local.environment import api_key
from parity_runner.local.preflight import require_route
from parity_runner.local.process import LocalServer
from parity_runner.measure.server import RunningServer, await_ready, check_health
from parity_runner.measure.shrink.history import LeadUp
from parity_runner.model.fields import seconds
from parity_runner.model.output import Output
from parity_runner.plan import WorkloadPlan
from parity_runner.replay.recorded import RecordedFailures


@dataclass(frozen=True)
class Address:
    """The user's own server, which takes the place of every arm's."""

    url: str
    key: str | None


class ServerDied(Exception):
    """The server ended, or stayed unhealthy, in a wave."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@dataclass(frozen=True)
class ReplayServer:
    server: RunningServer
    endpoint: Endpoint
    driver: Driver
    config: EngineConfig
    cache_is_off: bool
    timeout: str
    is_attached: bool

    async def send(self, workload: WorkloadPlan, number: int) -> WaveRecord:
        allow_sockets(workload.waves[number].width)
        record = await self.driver.send(workload, workload.waves[number], number)
        if any(output.error for output in record.outputs):
            await self.require_alive(number, record.outputs)
        return record

    async def require_alive(self, number: int, outputs: Sequence[Output] = ()) -> None:
        if found := await check_health(self.server, self.endpoint, self.timeout, outputs, attached=self.is_attached):
            if found.outcome == "CouldNotRun":
                raise CouldNotRun(found.message)
            raise ServerDied(found.message, number)

    async def lead_up(self, workload: WorkloadPlan, waves: LeadUp) -> None:
        """A wave that is sent again is there to fill the cache with more."""
        for number, times in waves:
            for repeat in range(times):
                if repeat:
                    self.driver.forget_kept_cache()
                await self.send(workload, number)

    async def empty_kept_cache(self) -> None:
        self.driver.forget_kept_cache()
        if self.driver.cache_mode == "Reset":
            await self.driver.reset_cache()


@asynccontextmanager
async def started(
    recorded: RecordedFailures, arm: str, address: Address | None, redact: Redactor
) -> AsyncIterator[ReplayServer]:
    spec, settings = recorded.spec, recorded.spec.server_for(arm)
    inputs, engine = recorded.inputs(arm), ENGINES[settings.engine]
    url, key = (address.url, address.key) if address else (settings.url, api_key(settings, os.environ))
    if url:
        await require_route(url, settings.engine, key)
    with ExitStack() as stack:
        # Nothing is sealed here, so the files that a bundle names need not be read.
        own = LocalServer(settings.model_copy(update={"hash_paths": ()}), spec.accelerator)
        server: RunningServer = AttachedServer(url) if url else stack.enter_context(own)
        base, launch = await server.launch()
        async with TimingClient(base, seconds(spec.timeouts.request), key) as client:
            endpoint = Endpoint(client, engine)
            try:
                await await_ready(server, endpoint, spec.timeouts.startup, redact)
            except CouldNotRun:
                if address and endpoint.locked_out:
                    raise CouldNotRun(f"{base}: wants another API key; give it with --api-key-env") from None
                raise
            model = settings.model or (await engine.identify(endpoint.ask)).model
            driver = Driver(endpoint, inputs, model, spec.seed, spec.exact, redact)
            driver.cache_mode = recorded.cache_mode(arm)
            if any(each.compares_whole_replies for each in recorded.plan.workloads):
                driver.models = tuple(await engine.models(endpoint.get))
            config, cache_is_off = await driver.read_config(launch), engine.cache_is_off(launch.command)
            yield ReplayServer(server, endpoint, driver, config, cache_is_off, spec.timeouts.unhealthy, bool(url))
