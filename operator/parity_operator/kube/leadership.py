"""Elects one replica through a Lease.

The Kubernetes client's own election is not used: it crashes when the Lease is absent or a connection is refused,
keeps renewing after the operator has stopped, and does not step down while the API server hangs.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime

from parity_operator.kube.api import Api, ApiError
from parity_operator.resources.kinds import LEASE, Object

_DURATION_SECONDS = 15
_STEP_DOWN_SECONDS = 10
"""Less than the duration, so that a leader has stopped before another may start."""
_RETRY_SECONDS = 2.0
_CALL_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Election:
    def __init__(self, api: Api, namespace: str, name: str, identity: str) -> None:
        self.leading = False
        self._api = api
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._seen: tuple[object, float] = (None, 0.0)
        self._lease: Object = {}

    @property
    def following(self) -> bool:
        return self._holder() not in (None, self._identity)

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `lead` whenever this replica is the leader, and gives the Lease up when it is cancelled."""
        try:
            while True:
                began = time.monotonic()
                if await self._claim():
                    await self._term(lead, began)
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            await self._release()

    async def _term(self, lead: Callable[[], Coroutine[None, None, None]], began: float) -> None:
        _log.info("%s leads", self._identity)
        self.leading = True
        work = asyncio.create_task(lead())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(began + _STEP_DOWN_SECONDS - time.monotonic()) as deadline:
                    while not work.done() and self._holder() == self._identity:
                        await asyncio.wait([work], timeout=_RETRY_SECONDS)
                        began = asyncio.get_running_loop().time()
                        if await self._claim():
                            deadline.reschedule(began + _STEP_DOWN_SECONDS)
        finally:
            self.leading = False
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()
        _log.warning("%s could not renew the Lease, and steps down", self._identity)

    def _holder(self) -> str | None:
        return self._lease.get("spec", {}).get("holderIdentity") or None

    async def _claim(self) -> bool:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                self._lease = await self._read()
                if self.following and not self._has_expired():
                    return False
                await self._write(self._identity)
        except (ApiError, TimeoutError) as error:
            _log.warning("the Lease could not be claimed: %r", error)
            return False
        return True

    async def _read(self) -> Object:
        try:
            return await self._api("GET", LEASE.path(self._namespace, self._name))
        except ApiError as error:
            if error.status != 404:
                raise
            return await self._api("POST", LEASE.path(self._namespace), {"metadata": {"name": self._name}})

    def _has_expired(self) -> bool:
        """Measured by this replica's own clock, since another's may differ."""
        if self._seen[0] != self._lease["spec"]:
            self._seen = (self._lease["spec"], time.monotonic())
        return time.monotonic() - self._seen[1] > _DURATION_SECONDS

    async def _write(self, holder: str | None) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": _DURATION_SECONDS, "renewTime": now}
        self._lease = await self._api("PUT", LEASE.path(self._namespace, self._name), self._lease | {"spec": spec})

    async def _release(self) -> None:
        if self._holder() == self._identity:
            with suppress(ApiError, TimeoutError):
                await asyncio.wait_for(self._write(None), _CALL_SECONDS)
