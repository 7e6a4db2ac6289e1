"""Waits for a store's calls, and retries them, until a signal or a deadline says to stop.

The calls block, on the event loop too, since a wave must be stored before the next is sent. So no cancellation
reaches them.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NoReturn, TypeVar

from parity_runner.base.errors import StoreUnavailable
from parity_runner.base.signals import stop_requested

T = TypeVar("T")

_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 5.0
"""How long a call may still take once it is time to stop, since it may be storing a finding."""
_GRACE_SECONDS_PER_BYTE = 1 / (1 << 20)


class DiskFull(StoreUnavailable):
    """Like an unreachable store, it says nothing about the experiment, so the bundle stays open."""


class StoreWaiter:
    def __init__(self, url: str, retry_timeout: float, deadline: float) -> None:
        self._url = url
        self._retry_timeout = retry_timeout
        self._deadline = deadline
        self._gave_up: str | None = None

    def retrying(self, call: Callable[[], T]) -> T:
        """obstore's own retries stop when a request's signature expires, and skip some broken connections."""
        began = time.monotonic()
        while True:
            try:
                return call()
            except StoreUnavailable as error:
                if isinstance(error, DiskFull) or self._gave_up or time.monotonic() - began > self._retry_timeout:
                    raise
                if self._reason_to_stop():
                    self._give_up(str(error))
                time.sleep(_RETRY_SECONDS)

    def answer(self, call: Callable[[], T], size: int = 0) -> T:
        """Runs it in a thread, since obstore cannot be interrupted. `size` is what it sends."""
        # A write that was abandoned may yet arrive, so nothing may be sealed after it.
        if self._gave_up:
            raise StoreUnavailable(self._gave_up)
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        grace = _GRACE_SECONDS + size * _GRACE_SECONDS_PER_BYTE
        while not wait([outcome], _POLL_SECONDS).done:
            if self._reason_to_stop() and (grace := grace - _POLL_SECONDS) < 0:
                self._give_up(f"{self._url}: the store does not answer")
        return outcome.result()

    def _reason_to_stop(self) -> str | None:
        if stop_requested():
            return "the command was interrupted"
        return "timeouts.total has passed" if time.monotonic() > self._deadline else None

    def _give_up(self, cause: str) -> NoReturn:
        self._gave_up = (
            f"{cause}\nit is not tried again, since {self._reason_to_stop()}; "
            "what was stored is kept, so run the same command again once it answers"
        )
        raise StoreUnavailable(self._gave_up) from None
