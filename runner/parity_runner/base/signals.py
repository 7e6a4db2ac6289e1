"""The signals that ask a program to stop, and whether one has come."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_received: list[int] = []


def stop_requested() -> bool:
    """For code that blocks, on the event loop or in a thread, and so is not reached by a cancellation."""
    return bool(_received)


@contextmanager
def on_stop(act: Callable[[], object]) -> Iterator[None]:
    """Calls `act` in the main thread at each SIGINT, SIGTERM or SIGHUP, even while the event loop is blocked."""

    def handle(number: int, _: object) -> None:
        _received.append(number)
        act()

    # nohup asks for SIGHUP to be ignored. A shell ignores SIGINT for any job in the background, which asks nothing.
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *hangup)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def forget_signals() -> None:
    _received.clear()
