"""Runs a command, and says what it and everything that it started cost."""

import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from testbed.errors import TestbedError

PARITY = Path(sys.executable).with_name("parity")

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of its largest process."""
    stdout: str


def metered(*command: str | Path, env: Mapping[str, str] | None = None, statuses: tuple[int, ...] = (0,)) -> Cost:
    with NamedTemporaryFile("r") as note:
        wrapped = [sys.executable, "-m", __spec__.name, note.name, *map(str, command)]
        done = subprocess.run(
            wrapped, env={**os.environ, **(env or {})}, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode not in statuses:
            raise TestbedError(
                f"{command} exited with status {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}"
            )
        return Cost(**json.load(note), stdout=done.stdout)


def _wrap(note: str, *command: str) -> int:
    """Workers that outlive their parent are handed to this process, so their CPU is counted too."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    began = time.perf_counter()
    status = subprocess.call(command)
    seconds = time.perf_counter() - began
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {"seconds": seconds, "cpu_seconds": used.ru_utime + used.ru_stime, "megabytes": used.ru_maxrss * 1024 / 1e6}
    Path(note).write_text(json.dumps(cost))
    return status


if __name__ == "__main__":
    sys.exit(_wrap(*sys.argv[1:]))
