"""No accelerator: a CPU is its node and its model."""

from parity_runner.devices.device import Device, UnknownDevice
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import Probe


class Cpu(Preset):
    def visible(self, node: str, probe: Probe) -> list[Device]:
        if not (model := " ".join((probe.one("model") or "").split())):
            raise UnknownDevice("no CPU model was read; let the server read /proc/cpuinfo or run uname")
        return [Device(id=f"{node}/{model}", model=model)]
