"""Drives the released commit or the present code in the same way, on what looks like the same machine anywhere."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testbed.compatibility import released
from tests.support.cli import Result, environment
from tests.support.lab import Lab, wait_until
from tests.support.specs import SCRIPTED_SERVER

_PROGRAMS = {
    # Flags from the variable change the server and not the spec.
    "scripted-server": f'exec {shlex.join([sys.executable, "-S", str(SCRIPTED_SERVER)])} "$@" $SCRIPTED_SERVER_ARGS',
    # The device probe reads the CPU's model with sed.
    "sed": "echo Scripted CPU",
}


class Release:
    """As a context manager, it leaves no process behind."""

    def __init__(self, packages=None):
        self._packages = packages
        self._worker = None
        self._cleanup = ExitStack()

    def __enter__(self):
        self._programs = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        for name, line in _PROGRAMS.items():
            (self._programs / name).write_text(f"#!/bin/sh\n{line}\n")
            (self._programs / name).chmod(0o755)
        return self

    def __exit__(self, *_):
        self._kill()
        self._cleanup.close()

    def parity(self, *words, cwd=".", server_args=()):
        return Result(*self.call("parity", words, cwd, server_args))

    def kill_during(self, *words, cwd, when, server_args=()):
        """SIGKILL the command once its server has the request that `when` picks."""
        with tempfile.TemporaryDirectory() as scratch, Lab(Path(scratch)) as lab:
            flags = [*server_args, lab.stall(when), f"--state={scratch}/server-state"]
            self._send("parity", words, cwd, flags)
            try:
                wait_until(lambda: lab.journal("stall"), "the server to stall")
            finally:
                self._kill()

    def call(self, name, *arguments):
        """Call a function of worker.py."""
        self._send(name, *arguments)
        try:
            reply = self._worker.stdout.readline()
            assert reply, "the worker died; see its traceback on standard error"
        except BaseException:
            # Otherwise a late reply would be taken for the next call's.
            self._kill()
            raise
        return json.loads(reply)

    def _send(self, name, *arguments):
        if self._worker is None:
            variables = {"PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}"}
            if self._packages:
                variables["PYTHONPATH"] = str(self._packages)
            inherited = {name: value for name, value in environment().items() if not name.lower().endswith("_proxy")}
            command = [sys.executable, "-P", Path(__file__).with_name("worker.py")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._worker = subprocess.Popen(command, env=inherited | variables, text=True, **pipes)
        print(json.dumps([name, arguments], default=str), file=self._worker.stdin, flush=True)

    def _kill(self):
        if self._worker:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None


@contextmanager
def released_code():
    with Release(packages := released.packages()) as release:
        assert Path(release.call("location")).is_relative_to(packages)
        yield release
