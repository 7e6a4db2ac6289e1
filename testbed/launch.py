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
from filelock import FileLock, Timeout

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


def run(
    command: Sequence[str],
    nodes: int = 2,
    images: Sequence[Image | Path | str] = (),
    state: Path | None = None,
) -> int:
    """Start a cluster, run `command` on its first node, end the cluster and return the exit status.

    Without `state`, a temporary directory is used, and its logs are kept only after a failure.
    """
    if reason := unavailable():
        raise TestbedError(reason)
    if not 1 <= nodes <= len(NODE_NAMES):
        raise TestbedError(f"a cluster has 1 to {len(NODE_NAMES)} nodes, not {nodes}")
    archives = [str(archive_of(image)) for image in (*images, pause_image())]
    bin_dirs = [str(tools.bin_dir(group)) for group in ("kubernetes", "helm", "minio")]
    plan = Plan(nodes, bin_dirs, archives, list(command), str(Path.cwd()))

    directory = state.resolve() if state else Path(tempfile.mkdtemp(prefix="parity-cluster-"))
    with _claimed(State(directory), plan) as claimed:
        status = _supervise(claimed)
    if status:
        cache.note(f"exit status {status}; the cluster's logs are in {claimed.logs}")
    elif state is None:
        shutil.rmtree(directory)
    return status


def attach(directory: Path, command: Sequence[str]) -> int:
    """Run `command` on the first node of a cluster that is running, or is just starting."""
    state = State(directory.resolve())
    absent = f"no cluster is running in {directory}; start one with `--state {directory} -- sleep 7200`"
    try:
        wait_until(lambda: pids.running(state.init), "a cluster", 5)
    except TestbedError:
        raise TestbedError(absent) from None
    wait_until(lambda: state.ready.exists() or not pids.running(state.init), "the cluster to start", 300)
    if not (init := pids.running(state.init)):
        raise TestbedError(absent)
    enter = ["nsenter", f"--target={init}", *_NAMESPACES, "env", f"--chdir={Path.cwd()}"]
    status = subprocess.call([*enter, *command], env=state.environment())
    return status if status >= 0 else 128 - status


def archive_of(image: Image | Path | str) -> Path:
    archive = image.archive if isinstance(image, Image) else Path(image).resolve()
    if not archive.is_file():
        raise TestbedError(f"{archive} is not a file; build an archive with `python -m testbed.images`")
    return archive


@contextmanager
def _claimed(state: State, plan: Plan) -> Iterator[State]:
    """Hold the directory, cleared of any earlier cluster so that none of its pods come back."""
    lock = FileLock(state.directory / "lock")
    if not state.plan.exists() and any(path.name != "lock" for path in state.directory.glob("*")):
        raise TestbedError(f"{state.directory} holds other files; name a new or empty directory")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TestbedError(f"a cluster is already running in {state.directory}; use --attach") from None
    try:
        plan.write(state.plan)
        for directory in (state.logs, state.runtime):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(mode=0o700)
        yield state
    finally:
        shutil.rmtree(state.runtime, ignore_errors=True)
        lock.release()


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
