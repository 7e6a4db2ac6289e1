"""The device plugin of one node. Like the real one it sets no variable: a container gets its cards' device files
under the host's numbers, and a sysfs that shows every card."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from testbed.accelerators.cards import PARTS, Cards
from testbed.accelerators.kinds import DEVICES_PER_NODE, PLUGIN
from testbed.accelerators.ledger import Grant
from testbed.accelerators.rpc import ask, field, fields, serve, strings
from testbed.state import VARIABLE, State

_SOCKETS = Path("/var/lib/kubelet/device-plugins")
_ENDPOINT = "rngd.sock"
_OPTIONS = field(1, True) + field(2, True)  # call PreStartContainer, and GetPreferredAllocation


class Plugin:
    def __init__(self, state: State, node: str) -> None:
        self._node = node
        self._ledger = PLUGIN.ledger(state)
        self._cards = Cards(state, node)
        self._indexes = {PLUGIN.uuid(node, index): index for index in range(DEVICES_PER_NODE)}
        self._last_given = dict.fromkeys(self._indexes, 0)

    def run(self) -> None:
        self._cards.create()
        methods = {
            "GetDevicePluginOptions": lambda _: _OPTIONS,
            "GetPreferredAllocation": self._prefer,
            "Allocate": self._allocate,
            "PreStartContainer": self._record,
        }
        server = serve(_SOCKETS / _ENDPOINT, "v1beta1.DevicePlugin", methods, {"ListAndWatch": self._list})
        request = field(1, "v1beta1") + field(2, _ENDPOINT) + field(3, PLUGIN.resource) + field(4, _OPTIONS)
        ask(_SOCKETS / "kubelet.sock", "/v1beta1.Registration/Register", request)
        server.wait_for_termination()

    def _list(self, _: bytes) -> Iterator[bytes]:
        yield field(1, *(field(1, device) + field(2, "Healthy") for device in self._indexes))
        threading.Event().wait()  # the kubelet takes the stream's end for the plugin's

    def _prefer(self, request: bytes) -> bytes:
        """The cards that were given out longest ago. Left to itself the kubelet picks at random, and a test
        could then get the same card twice by luck."""
        answers = []
        for container in fields(request)[1]:
            required = strings(container, 2)
            free = sorted(set(strings(container, 1)) - set(required), key=self._last_given.__getitem__)
            answers.append(field(1, *[*required, *free][: fields(container)[3][0]]))
        return field(1, *answers)

    def _allocate(self, request: bytes) -> bytes:
        answers = []
        for container in fields(request)[1]:
            mounts = [field(1, "/sys/class") + field(2, str(self._cards.sys_class)) + field(3, True)]
            for device in strings(container, 1):
                self._last_given[device] = max(self._last_given.values()) + 1
                files = (self._cards.device_file(self._indexes[device], part) for part in PARTS)
                mounts += (field(1, f"/dev/rngd/{file.name}") + field(2, str(file)) for file in files)
            answers.append(field(2, *mounts))
        return field(1, *answers)

    def _record(self, request: bytes) -> bytes:
        devices = strings(request, 1)
        namespace, pod = _owner_of(devices[0])
        identities = sorted(self._cards.present(self._indexes[device], pod) for device in devices)
        self._ledger.add(Grant(self._node, namespace, pod, identities))
        return b""


def _owner_of(device: str) -> tuple[str, str]:
    """A plugin is never told which pod it serves. The kubelet's checkpoint has its uid, and its logs its name."""
    entries = json.loads((_SOCKETS / "kubelet_internal_checkpoint").read_text())["Data"]["PodDeviceEntries"]
    (uid,) = {entry["PodUID"] for entry in entries if any(device in ids for ids in entry["DeviceIDs"].values())}
    namespace, pod, _ = next(Path("/var/log/pods").glob(f"*_{uid}")).name.split("_")
    return namespace, pod


if __name__ == "__main__":
    os.umask(0o022)  # containers read the cards as another user
    Plugin(State(Path(os.environ[VARIABLE])), sys.argv[1]).run()
