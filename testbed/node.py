"""One node: a containerd and a kubelet behind a bridge. The first node lives in the cluster's own
namespaces; each further one has network, mount and UTS namespaces of its own, and a cable from its
bridge to the first node's."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from testbed import node_config
from testbed.daemons import Daemon
from testbed.processes import call, succeeds
from testbed.state import ADDRESS, API_SERVICE_ADDRESS, BRIDGE, NODE_NAMES, SERVICE_RANGE, State
from testbed.thin_archive import thin

# Device plugins and the container runtime expect these very paths, so each node gets its own.
_PRIVATE_DIRECTORIES = ("/run", "/var/lib/cni", "/var/lib/kubelet")


@dataclass(frozen=True)
class Node:
    state: State
    index: int

    @property
    def name(self) -> str:
        return NODE_NAMES[self.index]

    @property
    def address(self) -> str:
        return f"10.244.{self.index}.1"

    def enter(self) -> list[str]:
        holder = self._daemon("namespaces").pid if self.index else 1
        # Entering a mount namespace resets the working directory.
        return ["nsenter", f"--target={holder}", "--net", "--mount", "--uts", "env", f"--chdir={Path.cwd()}"]

    def create(self) -> None:
        """Set up the node's namespaces. The first node must come first."""
        if self.index:
            holder = self._daemon("namespaces")
            holder.start("unshare", "--net", "--mount", "--uts", "sleep", "infinity")
            command_name = Path(f"/proc/{holder.pid}/comm")
            holder.wait_until(lambda: command_name.read_text() == "sleep\n", f"the namespaces of {self.name}")
        self._call("sh", "-c", f"echo {self.name} > /proc/sys/kernel/hostname")
        self._mount_directories()
        self._connect()
        self._directory.mkdir()
        node_config.write(self._directory, self._containerd_root, self.address)

    def load_images(self, archives: Sequence[Path], others: Sequence["Node"]) -> None:
        """Give this node and `others` their first images, before any of them is started.

        Importing takes most of a cluster's start, so it is done once. A stored layer never changes, so the others
        get hard links to it, and copies of the databases.
        """
        self._start_containerd()
        for archive in archives:
            self.import_image(archive)
        self._daemon("containerd").kill()
        for other in others:
            call("cp", "--archive", "--link", self._containerd_root, other._containerd_root)
            for database in self._containerd_root.glob("*/*.db"):
                copy = other._containerd_root / database.relative_to(self._containerd_root)
                copy.unlink()
                shutil.copy(database, copy)

    def import_image(self, archive: Path) -> None:
        present = self._ctr("content", "list", "--quiet").split()
        with tempfile.TemporaryDirectory(dir=self._directory) as scratch:
            self._ctr("images", "import", str(thin(archive, present, Path(scratch, "image.tar"))))

    def start(self) -> None:
        """Start containerd and the kubelet, unless they are running, and return once pods can be scheduled here."""
        kubelet = self._daemon("kubelet")
        if kubelet.pid:
            return
        self._start_containerd()
        # After a short stop the node still shows Ready, so look for a sign of the new kubelet too.
        last_renewal = self._renewal()
        kubelet.start(
            *self.enter(),
            "kubelet",
            f"--config={self._directory}/kubelet.json",
            f"--kubeconfig={self.state.kubeconfig}",
            f"--node-ip={self.address}",
        )
        kubelet.wait_until(self._schedulable, f"{self.name} to be ready")
        if last_renewal:
            kubelet.wait_until(lambda: self._renewal() != last_renewal, f"{self.name} to renew its lease")

    def stop(self) -> None:
        """As in a power cut: nothing on the node sees, or reports, the end of anything else."""
        self._daemon("kubelet").kill()

        def all_ended() -> bool:
            tasks = [line.split() for line in self._ctr("tasks", "list").splitlines()[1:]]
            alive = [task for task, _pid, status in tasks if status != "STOPPED"]
            for signal in ("SIGSTOP", "SIGKILL"):
                for task in alive:
                    self._ctr("tasks", "kill", f"--signal={signal}", task, check=False)  # it may just have ended
            return not alive

        self._daemon("containerd").wait_until(all_ended, f"the containers of {self.name} to end")

    def _start_containerd(self) -> None:
        containerd = self._daemon("containerd")
        if not containerd.pid:
            containerd.start(*self.enter(), "containerd", f"--config={self._directory}/containerd.toml")
        containerd.wait_until(lambda: succeeds(*self.enter(), "ctr", "version"), f"containerd on {self.name}")

    def _mount_directories(self) -> None:
        # The kubelet's volumes reach containers only through shared mounts.
        self._call("mount", "--make-rshared", "/")
        # Images go in memory too: on a disk, unmounting their layers syncs the whole file system.
        # The other nodes inherit that mount from the first.
        shared = () if self.index else (str(self._containerd_root.parent),)
        for directory in (*_PRIVATE_DIRECTORIES, *shared):
            self._call("mount", "--no-mtab", "--mkdir", "--types=tmpfs", "tmpfs", directory)
        # Pods' logs then outlive a failed run.
        (self.state.logs / self.name).mkdir()
        self._call("mount", "--bind", str(self.state.logs / self.name), "/var/log")

    def _connect(self) -> None:
        steps = [
            "link set lo up",
            # Without a fixed address, a bridge changes its own as pods come and go.
            f"link add {BRIDGE} address 02:50:00:00:00:{self.index:02x} up type bridge",
            f"address add {self.address}/16 dev {BRIDGE}",
        ]
        if self.index:
            steps += [
                f"link add uplink up master {BRIDGE} type veth peer {self.name} netns 1",
                f"route add {SERVICE_RANGE} via {ADDRESS}",
            ]
        else:
            # The API server answers on its Service's address itself, as there is no kube-proxy.
            steps += [f"address add {API_SERVICE_ADDRESS}/32 dev {BRIDGE}"]
        call(*self.enter(), "ip", "-batch", "-", stdin="\n".join(steps))
        if self.index:
            call("ip", "link", "set", self.name, "up", "master", BRIDGE)

    def _schedulable(self) -> bool:
        fields = '{.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}'
        ready, _, taints = self._get("node", self.name, f"--output=jsonpath={fields}").partition(" ")
        return ready == "True" and "/not-ready" not in taints and "/unreachable" not in taints

    def _renewal(self) -> str:
        return self._get("lease", self.name, "-n", "kube-node-lease", "--output=jsonpath={.spec.renewTime}")

    def _get(self, *arguments: str) -> str:
        return call("kubectl", "get", *arguments, env=self.state.environment(), check=False)

    def _ctr(self, *arguments: str, check: bool = True) -> str:
        return call(*self.enter(), "ctr", "--namespace=k8s.io", *arguments, check=check)

    def _call(self, *command: str) -> None:
        call(*self.enter(), *command)

    def _daemon(self, role: str) -> Daemon:
        return Daemon(self.state, f"{self.name}-{role}")

    @property
    def _directory(self) -> Path:
        return self.state.runtime / self.name

    @property
    def _containerd_root(self) -> Path:
        return self.state.runtime / "containerd" / self.name
