"""Keeps the client's own work out of a timed wave, and notes when its event loop was held up all the same."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_TICK_SECONDS = 0.01
_TICK_SHARE = 0.02
_MIN_STALL = 0.002
"""The loop's timers are good to a millisecond."""


@dataclass
class Lag:
    worst: float | None = None
    stalls: list[tuple[float, float]] = field(default_factory=list)
    """From when a timer was due to when it ran. Bytes that arrived in between were stamped late."""


@contextmanager
def watch_event_loop(lag: Lag, origin: float, *, burst: bool = False) -> Iterator[None]:
    """The requests of a burst all begin with the wave, so the older it is, the less a given delay matters."""
    loop, began = asyncio.get_running_loop(), time.perf_counter()
    due = began + _TICK_SECONDS
    timer: asyncio.TimerHandle

    def note(due: float) -> float:
        now = time.perf_counter()
        lag.worst = round(max(lag.worst or 0, now - due), 6)
        if now - due > _MIN_STALL:
            lag.stalls.append((round(due - origin, 6), round(now - origin, 6)))
        return now

    def tick() -> None:
        nonlocal due, timer
        now = note(due)
        pause = max(_TICK_SECONDS, burst * _TICK_SHARE * (now - began))
        due, timer = now + pause, loop.call_later(pause, tick)

    collecting = gc.isenabled()
    gc.disable()
    timer = loop.call_later(_TICK_SECONDS, tick)
    try:
        yield
    finally:
        timer.cancel()
        note(due)
        if collecting:
            gc.enable()
