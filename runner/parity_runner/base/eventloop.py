"""Runs a coroutine as a program's main task."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from parity_runner.base.signals import on_stop, stop_requested

T = TypeVar("T")


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """The first SIGINT, SIGTERM or SIGHUP cancels `work`, and later signals do not interrupt its cleanup."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        signalled: list[bool] = []

        def cancel() -> None:
            if not signalled:
                signalled.append(True)
                task.get_loop().call_soon_threadsafe(task.cancel)

        with on_stop(cancel):
            # An import may have swallowed the interruption.
            if stop_requested():
                cancel()
            return await task

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
