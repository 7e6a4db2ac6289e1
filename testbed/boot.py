"""The first process in the cluster's namespaces. It shields the host, starts the cluster and runs
the planned command. When it exits, the kernel ends every other process in there."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testbed import cache
from testbed.control_plane import ControlPlane
from testbed.errors import TestbedError, exit_with
from testbed.node import Node
from testbed.processes import call
from testbed.state import VARIABLE, Plan, State

# The kubelet sets these, and no namespace separates them from the host's.
_KUBELET_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def main() -> int:
    if os.getpid() != 1:
        raise TestbedError("this module runs only in new namespaces; use `python -m testbed.cluster`")
    if child := os.fork():
        return _reap_until_exit(child)
    state = State(Path(os.environ[VARIABLE]))
    plan = Plan.read(state.plan)
    _shield_host(state)
    _start(state, plan)
    os.chdir(plan.cwd)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    try:
        os.execvp(plan.command[0], plan.command)
    except OSError as error:
        cache.note(f"cannot run {plan.command[0]}: {error.strerror}")
        return 127


def _reap_until_exit(child: int) -> int:
    """Daemons and containerd's shims are orphans, which the first process must collect."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command as well
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def _shield_host(state: State) -> None:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        mount_point = line.split()[1]
        if Path(mount_point).is_relative_to("/sys/fs/cgroup"):
            call("mount", "--options=remount,bind,ro", mount_point)
    for name, wanted in _KUBELET_SYSCTLS.items():
        stand_in = state.runtime / name.replace("/", ".")
        stand_in.write_text(f"{wanted}\n")
        call("mount", "--bind", stand_in, f"/proc/sys/{name}")


def _start(state: State, plan: Plan) -> None:
    began = time.monotonic()
    nodes = [Node(state, index) for index in range(plan.nodes)]
    for node in nodes:
        node.create()

    with ThreadPoolExecutor(len(nodes)) as threads:
        images = threads.submit(nodes[0].load_images, [Path(archive) for archive in plan.archives], nodes[1:])
        ControlPlane(state).start()
        images.result()
        list(threads.map(Node.start, nodes))
    cache.note(f"the cluster is up after {time.monotonic() - began:.0f} s; its state is in {state.directory}")


if __name__ == "__main__":
    exit_with(main)
