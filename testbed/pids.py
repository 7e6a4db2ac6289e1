"""Process ids recorded in files. Each is stored with the process's start time, so that an id which
has since been reused is never taken for it."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from testbed.processes import wait_until


def record(pid: int, file: Path) -> None:
    file.write_text(f"{pid} {_started(pid) or 'ended'}")


def running(file: Path) -> int | None:
    """The recorded id, while that very process exists."""
    try:
        pid, started = file.read_text().split()
    except (FileNotFoundError, ValueError):
        return None
    return int(pid) if _started(int(pid)) == started else None


def kill(file: Path) -> None:
    """Kill the recorded process, and wait until it is gone and its ports are free."""
    if pid := running(file):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not running(file), f"process {pid} to end")


def _started(pid: int) -> str | None:
    try:
        status = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = status.rpartition(")")[2].split()  # from field 3 of proc(5); the name may hold spaces
    state, threads, started = fields[0], fields[17], fields[19]
    # A zombie's other threads may still be exiting, and hold its ports until they have.
    return None if (state, threads) == ("Z", "1") else started
