"""What differs between kinds of accelerator: how to ask for one, and how to tell which one it is."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from parity_runner.devices.device import Device, Reading
from parity_runner.devices.preset import Preset

PRESETS = {
    "rngd": Preset("furiosa.ai/rngd", "npu.furiosa.ai", "npu.furiosa.ai", seccomp_profile={"type": "Unconfined"}),
    "nvidia": Preset("nvidia.com/gpu", "gpu.nvidia.com", "gpu.nvidia.com"),
    "amd": Preset("amd.com/gpu", "gpu.amd.com", "gpu.amd.com"),
    "cpu": Preset(),
}
_DEVICE_FILES = {"rngd": "rngd/npu*mgmt", "nvidia": "nvidia[0-9]*", "amd": "kfd"}

CPU_PROBE = (
    "sed -n 's/^model name[[:space:]]*: *//p' /proc/cpuinfo 2>/dev/null | head -n 1 | grep . "
    "|| sysctl -n machdep.cpu.brand_string 2>/dev/null || uname -m"
)


def local_type() -> str:
    return next((kind for kind, files in _DEVICE_FILES.items() if any(Path("/dev").glob(files))), "cpu")


def identify(
    kind: str, node: str, probe: str, *, count: int = 1, claimed: Sequence[Device] = (), labels: Mapping[str, str] = {}
) -> Reading:
    if kind != "cpu":
        return Reading(problem=f"the identity of {kind} devices is not read")
    model = " ".join(probe.split())
    return Reading([Device(id=f"{node}/{model}", model=model)]) if model else Reading(problem="no CPU model was read")
