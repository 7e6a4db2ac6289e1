"""Turns the output of counters.sh into a reading, and runs that script on this machine."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from parity_runner.devices import PRESETS
from parity_runner.devices.counters import Card, Reading
from parity_runner.devices.device import UnknownDevice
from parity_runner.devices.probe import SCRIPTS, parse, quoted, with_tools

TIMEOUT_SECONDS = 30
MAX_OUTPUT_BYTES = 1 << 20


def reading_of(node: str, output: str) -> Reading:
    """Never raises: what cannot be read is the reading's problem."""
    try:
        probe = parse(output)
    except UnknownDevice:
        last = output.strip().rpartition("\n")[2]
        return Reading(problem="the reader did not finish" + (f": {quoted(last)}" if last else ""))
    cards: list[Card] = []
    problems = []
    for preset in PRESETS.values():
        try:
            cards += preset.counters(node, probe)
        except UnknownDevice as error:
            problems.append(str(error))
    return Reading(cards=cards, problem="; ".join(problems) or None)


async def read_here(
    node: str, env: Mapping[str, str], pids: Iterable[int] = (), root: str = "", timeout: float = TIMEOUT_SECONDS
) -> Reading:
    """A reader that is stuck in a driver cannot be killed, so nothing here waits for its end or on its pipe."""
    try:
        with tempfile.TemporaryFile() as output:
            reader = subprocess.Popen(
                ["/bin/sh", SCRIPTS / "counters.sh", root, *map(str, pids)],
                env=with_tools(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            if not await _ends(reader, timeout):
                return Reading(problem=f"the reader gave no answer in {timeout:g}s")
            output.seek(0)
            return reading_of(node, output.read(MAX_OUTPUT_BYTES).decode(errors="replace"))
    except (OSError, ValueError) as error:
        return Reading(problem=f"the reader could not be started: {error}")


async def _ends(reader: subprocess.Popen[bytes], timeout: float) -> bool:
    deadline, pause = time.monotonic() + timeout, 0.001
    try:
        while reader.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(pause := min(pause * 1.5, 0.05))
        return reader.returncode is not None
    finally:
        if reader.returncode is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(reader.pid, signal.SIGKILL)
                reader.wait(0.2)
