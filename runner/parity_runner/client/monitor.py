"""Reads the engine's metrics between and during waves."""

from typing import NamedTuple

import httpx

from parity_runner.client.endpoint import Endpoint
from parity_runner.client.transport import Trace
from parity_runner.engines.metrics import MetricsPage

_SCRAPE_SECONDS = 5.0


class Counters(NamedTuple):
    """None where the engine has no such counter, or it could not be read."""

    cache_hits: int | None = None
    drafts: int | None = None
    preemptions: int | None = None

    def since(self, earlier: "Counters") -> "Counters":
        pairs = zip(earlier, self, strict=True)
        return Counters(*(None if old is None or new is None or new < old else new - old for old, new in pairs))


class Monitor:
    def __init__(self, endpoint: Endpoint) -> None:
        self.engines = 1
        """The most data-parallel engines that the server is known to have."""
        self._endpoint = endpoint
        self._has_metrics = True

    async def page(self) -> MetricsPage:
        if not (self._has_metrics and self._endpoint.engine.running_gauge):
            return MetricsPage()
        try:
            await self._endpoint.client.exchange("/metrics", reply := Trace(), timeout=_SCRAPE_SECONDS)
        except httpx.HTTPError:
            return MetricsPage()
        self._has_metrics = reply.status not in (404, 501)
        return MetricsPage(b"".join(reply.chunks).decode(errors="replace") if reply.status == 200 else "")

    async def largest_batch(self) -> int:
        """How many requests the busiest engine runs. 0 if that is not known."""
        batches = (await self.page()).by_engine(self._endpoint.engine.running_gauge)
        self.engines = max(self.engines, len(batches))
        return max(batches, default=0)

    async def counters(self) -> Counters:
        engine = self._endpoint.engine
        names = (engine.hit_counter, engine.draft_counter, engine.preemption_counter)
        return Counters(*map((await self.page()).total, names)) if any(names) else Counters()
