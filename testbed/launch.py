"""The host's side of a cluster: it installs what the cluster needs while there is still a network,
creates the namespaces, and sees to it that they end."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from testbed import cache, pids, tools
from testbed.errors import TestbedError
from testbed.images import CHECKOUT, Image, pause_image
from testbed.processes import call, wait_until
from testbed.state import NODE_NAMES, Plan, State

_NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc")
_UNSHARE = ("unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc")
_GRACE_SECONDS = 10  # for an interrupted command to clean up and report


def unavailable() -> str | None:
    """Why a cluster cannot run on this machine, or None if it can."""
    if sys.platform != "linux":
        return "the cluster needs Linux"
    if os.geteuid() != 0:
        return "the cluster needs root"
    if not shutil.which("apt-get"):
        return "the cluster needs Debian's packages, and this machine has no apt"
    try:
        call(*_UNSHARE, "true")
    except (TestbedError, OSError) as error:
        return f"the cluster needs namespaces, which are not allowed here: {error}"
    return None


def run(command: Sequence[str], nodes: int = 2, images: Sequence[Image | Path | str] = ()) -> int:
    """Start a cluster, run `command` on its first node, end the cluster and return the exit status.

    The cluster's logs are kept only after a failure.
    """
    if reason := unavailable():
        raise TestbedError(reason)
    if not 1 <= nodes <= len(NODE_NAMES):
        raise TestbedError(f"a cluster has 1 to {len(NODE_NAMES)} nodes, not {nodes}")
    archives = [str(archive_of(image)) for image in (*images, pause_image())]
    bin_dirs = [str(tools.bin_dir(group)) for group in ("kubernetes", "helm", "minio")]
    state = State(Path(tempfile.mkdtemp(prefix="parity-cluster-")))
    Plan(nodes, bin_dirs, archives, list(command), str(Path.cwd())).write(state.plan)
    for directory in (state.logs, state.runtime):
        directory.mkdir(mode=0o700)
    try:
        status = _supervise(state)
    finally:
        shutil.rmtree(state.runtime, ignore_errors=True)
    if status:
        cache.note(f"exit status {status}; the cluster's logs are in {state.logs}")
    else:
        shutil.rmtree(state.directory)
    return status


def archive_of(image: Image | Path | str) -> Path:
    archive = image.archive if isinstance(image, Image) else Path(image).resolve()
    if not archive.is_file():
        raise TestbedError(f"{archive} is not a file; build an archive with `python -m testbed.images`")
    return archive


def _supervise(state: State) -> int:
    # The death signal passes through unshare to the first process, even if this one is killed.
    command = ["setpriv", "--pdeathsig=KILL", *_UNSHARE, sys.executable, "-m", "testbed.boot"]
    with _terminable():
        unshare = subprocess.Popen(command, cwd=CHECKOUT, env=state.environment())
        try:
            children = psutil.Process(unshare.pid).children
            wait_until(lambda: children() or unshare.poll() is not None, "the namespaces")
            if unshare.poll() is None:
                pids.record(children()[0].pid, state.init)
            status = unshare.wait()
            return status if status >= 0 else 128 - status
        except (KeyboardInterrupt, _Terminated) as interruption:
            terminated = isinstance(interruption, _Terminated)
            with suppress(KeyboardInterrupt, _Terminated, subprocess.TimeoutExpired, ProcessLookupError):
                # Ctrl-C has reached the command from the terminal; SIGTERM must be passed on.
                if terminated and (init := pids.running(state.init)):
                    os.kill(init, signal.SIGTERM)
                unshare.wait(_GRACE_SECONDS)
            return 128 + (signal.SIGTERM if terminated else signal.SIGINT)
        finally:
            # The first process is gone only once all others in its namespace are.
            pids.kill(state.init)
            unshare.kill()
            unshare.wait()


class _Terminated(BaseException):
    """SIGTERM, raised as Ctrl-C is."""


@contextmanager
def _terminable() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread may handle signals
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
