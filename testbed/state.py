"""What the processes of one cluster share: its addresses, and the state directory through which
they find its settings, logs and process ids."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Self

VARIABLE = "PARITY_TESTBED"

# Nodes and pods share one subnet, in which node i owns 10.244.i.0/24, so nothing is routed.
SUBNET = "10.244.0.0/16"
ADDRESS = "10.244.0.1"
SERVICE_RANGE = "10.96.0.0/24"
API_SERVICE_ADDRESS = "10.96.0.1"
BRIDGE = "cni0"
NODE_NAMES = tuple(f"node-{letter}" for letter in ascii_lowercase)


@dataclass(frozen=True)
class Plan:
    """What to start, and what to run in it."""

    nodes: int
    bin_dirs: list[str]
    archives: list[str]
    command: list[str]
    cwd: str

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))


@dataclass(frozen=True)
class State:
    directory: Path

    @property
    def logs(self) -> Path:
        return self.directory / "logs"

    @property
    def runtime(self) -> Path:
        """Keys, configuration and data, which are of no use once the cluster has ended."""
        return self.directory / "runtime"

    @property
    def plan(self) -> Path:
        return self.directory / "plan.json"

    @property
    def kubeconfig(self) -> Path:
        return self.runtime / "kubeconfig"

    @property
    def init(self) -> Path:
        """The record of the cluster's first process, with its id as the host sees it."""
        return self.runtime / "init.pid"

    def environment(self) -> dict[str, str]:
        """The caller's environment, pointed at this cluster and at no other."""
        # A proxy is unreachable in there, and the other variables would override the kubeconfig.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith(("KUBERNETES_", "HELM_"))
        }
        path = (*Plan.read(self.plan).bin_dirs, os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin")
        return inherited | {
            VARIABLE: str(self.directory),
            "GOGC": "400",  # Kubernetes' programs then spend memory, and not CPU time, on their garbage
            "PATH": os.pathsep.join(path),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.runtime / "kubectl"),
            **{f"HELM_{kind}_HOME": str(self.runtime / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
        }
