"""Running other programs to completion and waiting for conditions, with errors that say what
failed and quote its output."""

import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from testbed.errors import TestbedError


def call(
    *command: str | Path,
    stdin: str | None = None,
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> str:
    """Return the command's stdout. With `check`, a failure raises with the end of its output."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin or "", env=env, capture_output=True, text=True, errors="replace")
    if check and done.returncode:
        output = (done.stdout[-3000:] + done.stderr[-3000:]).strip()
        raise TestbedError(f"`{shlex.join(words)}` exited with status {done.returncode}:\n{output}")
    return done.stdout


def succeeds(*command: str | Path, env: Mapping[str, str] | None = None) -> bool:
    try:
        call(*command, env=env)
    except TestbedError:
        return False
    return True


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TestbedError(f"gave up after {seconds:g} s waiting for {what}")
        time.sleep(0.2)
