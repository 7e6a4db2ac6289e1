"""Ends a server and everything that it started, even if `parity` itself is killed.

Beside each server, a shell waits on a pipe from `parity`. If the kernel closes that pipe, because `parity` is dead,
the shell runs `python guard.py SESSION MARK`.
"""

import os
import sys
import time
from contextlib import suppress

import psutil

MARK_VARIABLE = "PARITY_SERVER_MARK"
_GRACE_SECONDS = 10.0


def _is_ours(process: psutil.Process, session: int, mark: str) -> bool:
    """A worker may leave the session, but it keeps the environment that it inherited."""
    with suppress(psutil.Error, OSError):
        is_member = os.getsid(process.pid) == session or process.environ().get(MARK_VARIABLE) == mark
        return is_member and process.status() != psutil.STATUS_ZOMBIE
    return False


def family(session: int, mark: str) -> set[psutil.Process]:
    found = {process for process in psutil.process_iter() if _is_ours(process, session, mark)}
    for process in list(found):
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return found


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_family(session: int, mark: str) -> None:
    left: set[psutil.Process] = set()
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        left = set(filter(alive, left | family(session, mark)))
        for process in left:
            with suppress(psutil.Error):
                signal(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(alive, left)) and time.monotonic() < deadline:
            time.sleep(0.005)


if __name__ == "__main__":
    end_family(int(sys.argv[1]), sys.argv[2])
