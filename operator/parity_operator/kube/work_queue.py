"""The work queue: one reconcile at a time per resource, and retries, which kopf's event handlers lack."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from parity_operator.kube.api import ApiError
from parity_operator.kube.health import RECONCILE_SECONDS, RECONCILES

_WORKERS = 8
_MAX_BACKOFF = 15.0

_log = logging.getLogger(__name__)


class WorkQueue:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._waiting: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: str) -> None:
        if key not in self._waiting:
            self._waiting.add(key)
            if key not in self._busy:
                self._queue.put_nowait(key)

    def _wake(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    async def run(self, reconcile: Callable[[str], Awaitable[float | None]]) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(_WORKERS):
                group.create_task(self._work(reconcile))

    async def _work(self, reconcile: Callable[[str], Awaitable[float | None]]) -> None:
        while True:
            key = await self._queue.get()
            self._waiting.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                delay = await self._attempt(reconcile, key)
            except asyncio.CancelledError:
                # This replica has stepped down, and may lead again.
                self._waiting.add(key)
                raise
            finally:
                self._busy.remove(key)
                if key in self._waiting:
                    self._queue.put_nowait(key)
            if delay is not None and key not in self._waiting:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self._wake, key)
            # A reconcile that had nothing to write never yielded, and scrapes and watches must get their turn.
            await asyncio.sleep(0)

    async def _attempt(self, reconcile: Callable[[str], Awaitable[float | None]], key: str) -> float | None:
        try:
            with RECONCILE_SECONDS.time():
                delay = await reconcile(key)
        except Exception as error:
            _log.warning("reconciling %s failed: %s", key, error, exc_info=not isinstance(error, ApiError))
            RECONCILES.labels("error").inc()
            self._failures[key] = failures = self._failures.get(key, 0) + 1
            return min(_MAX_BACKOFF, 0.25 * 2.0 ** min(failures, 10))
        RECONCILES.labels("success").inc()
        self._failures.pop(key, None)
        return delay
