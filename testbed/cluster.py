"""A real Kubernetes cluster in private namespaces, for as long as one command runs in it. Pods run
and reach each other by address, but there is no DNS, no kube-proxy and no route out, so install and
build everything beforehand. `Cluster.current()` is the command's handle on it."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from testbed.errors import TestbedError, exit_with
from testbed.images import Image
from testbed.launch import archive_of, run, unavailable
from testbed.node import Node
from testbed.processes import call
from testbed.state import ADDRESS, NODE_NAMES, VARIABLE, Plan, State

__all__ = ["Cluster", "run", "unavailable"]


@dataclass(frozen=True)
class Cluster:
    state: State
    nodes: tuple[str, ...]
    address: str = ADDRESS
    """Where the command's own servers, such as MinIO, listen so that pods reach them."""

    @classmethod
    def current(cls) -> Self:
        """The cluster that this process runs in."""
        state = State(Path(os.environ.get(VARIABLE, "")))
        # Recorded ids mean other processes outside, so the variable alone is not enough.
        if VARIABLE not in os.environ or b"\0testbed.boot\0" not in Path("/proc/1/cmdline").read_bytes():
            raise TestbedError("not inside a cluster; run this with `python -m testbed.cluster -- COMMAND`")
        return cls(state, NODE_NAMES[: Plan.read(state.plan).nodes])

    def kubectl(self, *args: str | Path, stdin: str | None = None, check: bool = True) -> str:
        """Return stdout. With `check`, a failure raises TestbedError, which quotes stderr."""
        return call("kubectl", *args, stdin=stdin, env=self.state.environment(), check=check)

    def helm(self, *args: str | Path) -> str:
        return call("helm", *args, env=self.state.environment())

    def enter(self, node: str) -> list[str]:
        """A prefix that runs a command on the node, in the present directory and the same process."""
        return self._node(node).enter()

    def import_image(self, archive: Image | Path | str) -> None:
        """Load an image on every node. Running containers keep the image that they started with."""
        path = archive_of(archive)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: self._node(name).import_image(path), self.nodes))

    def stop_node(self, node: str) -> None:
        """Kill the node's kubelet and containers. The cluster notices about 20 s later."""
        self._node(node).stop()

    def start_node(self, node: str) -> None:
        """Bring a stopped node back, and return once pods can be scheduled on it."""
        self._node(node).start()

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            raise TestbedError(f'"{name}" is not a node; this cluster has {", ".join(self.nodes)}')
        return Node(self.state, self.nodes.index(name))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m testbed.cluster", description=__doc__)
    parser.add_argument("--nodes", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--image", action="append", default=[], metavar="ARCHIVE", help="load on every node")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="what to run on node-a, after --")
    arguments = parser.parse_args()
    return run(arguments.command, arguments.nodes, arguments.image)


if __name__ == "__main__":
    exit_with(main)
