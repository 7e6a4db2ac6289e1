"""Says what a long wait for a server is for. A command prints that, and a Job puts it into the status."""

import time
from collections.abc import Callable
from contextvars import ContextVar

WAIT_LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("wait_listener", default=None)

_REPEAT_SECONDS = 60.0


class WaitNotice:
    """Speaks once a wait has lasted `quiet_seconds`, and then once a minute."""

    def __init__(self, quiet_seconds: float) -> None:
        self._quiet_seconds = quiet_seconds
        self._said_at: float | None = None

    def waiting(self, since: float, what: str) -> None:
        """`since` is a time of `time.perf_counter`."""
        now = time.perf_counter()
        is_due = now - since >= self._quiet_seconds and (
            self._said_at is None or now - self._said_at >= _REPEAT_SECONDS
        )
        if is_due and (say := WAIT_LISTENER.get()):
            self._said_at = now
            say(f"waiting for {what} ({now - since:.0f} s so far)")
