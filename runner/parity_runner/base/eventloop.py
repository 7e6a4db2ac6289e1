"""Runs a coroutine as a program's main task."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """The first SIGINT, SIGTERM or SIGHUP cancels `work`, and later signals do not interrupt its cleanup."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        signalled: list[bool] = []

        def cancel() -> None:
            if not signalled:
                signalled.append(True)
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # nohup asks for SIGHUP to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, cancel)
        return await task

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
