"""Runs `parity` in a fork of a process that has already imported it, since importing takes most of a short command's
time. Each command still has its own process, environment, directory and exit status."""

import atexit
import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from functools import partialmethod
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import jinja2

from parity_runner import cli
from parity_runner.base.document import Document

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "HOME", "KUBECONFIG")
_IMPORTED_LATE = ("jsonschema", "parity_operator.commands", "scipy.linalg", "scipy.special")

_idle: list[subprocess.Popen[str]] = []
"""A parent serves one command at a time, so each thread takes its own."""


def can_apply(variables: Mapping[str, str]) -> bool:
    """False if the interpreter or a library has read one of them before the fork."""
    return not any(name.startswith(_READ_AT_START) for name in variables)


def run(
    argv: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None, seconds: float
) -> subprocess.CompletedProcess[str]:
    try:
        parent = _idle.pop()
    except IndexError:
        command = [sys.executable, "-P", __file__]
        parent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with tempfile.TemporaryDirectory() as directory:
        streams = [os.devnull, f"{directory}/stdout", f"{directory}/stderr"]
        order = {"argv": list(map(str, argv)), "env": dict(env), "cwd": str(cwd or Path.cwd()), "streams": streams}
        print(json.dumps(order), file=parent.stdin, flush=True)
        pid = int(parent.stdout.readline())
        timeout = threading.Timer(seconds, os.kill, [pid, signal.SIGKILL])
        timeout.start()
        try:
            status = int(parent.stdout.readline())
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            parent.communicate()
            raise
        finally:
            timed_out = timeout.finished.is_set()
            timeout.cancel()
        _idle.append(parent)
        if timed_out:
            raise subprocess.TimeoutExpired(argv, seconds)
        return subprocess.CompletedProcess(argv, status, *(Path(name).read_text("utf-8") for name in streams[1:]))


@atexit.register
def _end_parents() -> None:
    while _idle:
        _idle.pop().communicate()


def _serve(scratch: str) -> None:
    """Answers each order with the child's id, and later with its exit status."""
    for name in (*(each.name for each in pkgutil.iter_modules(cli.__path__, f"{cli.__name__}.")), *_IMPORTED_LATE):
        import_module(name)
    _build_validators(Document)
    # Only the first child then compiles the report's templates.
    compiled = jinja2.FileSystemBytecodeCache(scratch)
    jinja2.Environment.__init__ = partialmethod(jinja2.Environment.__init__, bytecode_cache=compiled)
    gc.freeze()  # or each child's collector would write to, and so copy, all of this memory
    for line in sys.stdin:
        if not (pid := os.fork()):
            _become(**json.loads(line))
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _build_validators(model: type[Document]) -> None:
    for each in model.__subclasses__():
        each.model_rebuild()
        _build_validators(each)


def _become(argv: list[str], env: dict[str, str], cwd: str, streams: list[str]) -> NoReturn:
    for number, name in enumerate(streams):
        descriptor = os.open(name, os.O_RDWR | os.O_CREAT, 0o600)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # it is chosen again, from this environment
    sys.argv = argv
    try:
        cli.main()
    except SystemExit as ending:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ending.code or 0)  # what is left to clean up is the parent's


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _serve(scratch)
