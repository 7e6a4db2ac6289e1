"""The DRA driver of one node. The cluster's containerd has no CDI, so a container gets no files, and a device's
identity is in the ResourceSlice alone, unless its pod mounts the driver's directory as `servers.py` has it."""

import os
import sys
from pathlib import Path

from testbed.accelerators.kinds import DEVICES_PER_NODE, DRA
from testbed.accelerators.ledger import Grant
from testbed.accelerators.rpc import field, fields, serve, strings
from testbed.api import Api
from testbed.state import VARIABLE, State

_SOCKET = Path("/var/lib/kubelet/plugins", DRA.resource, "dra.sock")
_REGISTRATION = Path("/var/lib/kubelet/plugins_registry", f"{DRA.resource}-reg.sock")
_INFO = field(1, "DRAPlugin") + field(2, DRA.resource) + field(3, str(_SOCKET)) + field(4, "v1.DRAPlugin")


class Driver:
    def __init__(self, state: State, node: str) -> None:
        self._state = state
        self._node = node
        self._directory = DRA.directory(state)
        self._uuids = {f"gpu-{index}": DRA.uuid(node, index) for index in range(DEVICES_PER_NODE)}

    def run(self) -> None:
        for uuid in self._uuids.values():
            _write(self._directory / "cards" / uuid, "")
        _write(self._directory / "bin" / "nvidia-smi", Path(__file__).with_name("nvidia-smi.sh").read_text())
        methods = {"NodePrepareResources": self._prepare, "NodeUnprepareResources": self._unprepare}
        registration = {"GetInfo": lambda _: _INFO, "NotifyRegistrationStatus": self._publish}
        servers = [
            serve(_SOCKET, "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin", methods),
            serve(_REGISTRATION, "pluginregistration.Registration", registration),
        ]
        for server in servers:
            server.wait_for_termination()

    def _publish(self, _: bytes) -> bytes:
        """Only once registered, because the kubelet deletes the slices of drivers that it does not know."""
        shared = {
            "type": {"string": "gpu"},
            "productName": {"string": "Test GPU"},
            "architecture": {"string": "Hopper"},
            "cudaComputeCapability": {"version": "9.0.0"},
            "driverVersion": {"version": "580.65.6"},
        }
        spec = {
            "driver": DRA.resource,
            "nodeName": self._node,
            "pool": {"name": self._node, "generation": 1, "resourceSliceCount": 1},
            "devices": [
                {"name": name, "attributes": shared | {"uuid": {"string": uuid}}} for name, uuid in self._uuids.items()
            ],
        }
        api, name = Api(self._state), f"{self._node}-{DRA.resource}"
        if not api.get(f"resourceslices/{name}"):
            api.create("resourceslices", {"metadata": {"name": name}, "spec": spec})
        return b""

    def _prepare(self, request: bytes) -> bytes:
        answers = []
        for claim in fields(request)[1]:
            (namespace,), (uid,), (name,) = (strings(claim, number) for number in (1, 2, 3))
            allocation = Api(self._state, namespace).get(f"resourceclaims/{name}")["status"]["allocation"]
            results = allocation["devices"]["results"]
            uuids = sorted(self._uuids[result["device"]] for result in results)
            DRA.ledger(self._state).add(Grant(self._node, namespace, name, uuids))
            _write(self._directory / "claims" / name, "".join(f"{uuid}\n" for uuid in uuids))
            devices = (
                field(1, each["request"]) + field(2, each["pool"]) + field(3, each["device"]) for each in results
            )
            answers.append(field(1, uid) + field(2, field(1, *devices)))
        return field(1, *answers)

    def _unprepare(self, request: bytes) -> bytes:
        answers = []
        for claim in fields(request)[1]:
            (namespace,), (uid,), (name,) = (strings(claim, number) for number in (1, 2, 3))
            DRA.ledger(self._state).add(Grant(self._node, namespace, name, []))
            answers.append(field(1, uid) + field(2, b""))
        return field(1, *answers)


def _write(file: Path, text: str) -> None:
    """At once, since the drivers of all nodes share the directory."""
    file.parent.mkdir(parents=True, exist_ok=True)
    fresh = file.with_name(f".{file.name}.{os.getpid()}")
    fresh.write_text(text)
    fresh.chmod(0o755)
    fresh.replace(file)


if __name__ == "__main__":
    os.umask(0o022)  # containers read the cards as another user
    Driver(State(Path(os.environ[VARIABLE])), sys.argv[1]).run()
