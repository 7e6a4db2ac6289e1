"""Runs a program whose standard output or error is broken or awkward."""

import fcntl
import os
import subprocess
import time
from contextlib import ExitStack

from tests.support.cli import Result, environment

BROKEN = ("closed pipe", "closed descriptor", "full device")
_REDIRECTIONS = {"closed descriptor": "&-", "full device": "/dev/full"}


def with_streams(command, stdout="", stderr="", env=None):
    """Each stream is one of BROKEN, or is captured."""
    hows = {1: stdout, 2: stderr}
    script = " ".join(['exec "$@"', *(f"{n}>{_REDIRECTIONS[how]}" for n, how in hows.items() if how in _REDIRECTIONS)])
    with ExitStack() as stack:
        reader, writer = os.pipe()
        os.close(reader)
        stack.callback(os.close, writer)
        out, err = (writer if how == "closed pipe" else subprocess.PIPE for how in hows.values())
        done = subprocess.run(
            ["sh", "-c", script, "sh", *command],
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            encoding="utf-8",
            timeout=200,
        )
    assert "Traceback" not in (done.stderr or "") and "Exception ignored" not in (done.stderr or ""), done.stderr
    return Result(done.returncode, done.stdout or "", done.stderr or "")


def read_slowly(command, env=None, blocking=True):
    """Through the smallest pipe, which fills before each read."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writer, blocking)
    options = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment(env), **options) as process:
        os.close(writer)
        data = b""
        while part := os.read(reader, 4096):
            data += part
            time.sleep(0.002)
    os.close(reader)
    return Result(process.returncode, data.decode(), "")
