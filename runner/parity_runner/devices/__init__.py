"""What differs between kinds of accelerator: how to ask for one, and how to tell which one it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from parity_runner.records import Device

RESOURCES = {"rngd": "furiosa.ai/rngd", "nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "cpu": None}
_DEVICE_FILES = {"rngd": "rngd/npu*mgmt", "nvidia": "nvidia[0-9]*", "amd": "kfd"}

CPU_PROBE = (
    "sed -n 's/^model name[[:space:]]*: *//p' /proc/cpuinfo 2>/dev/null | head -n 1 | grep . "
    "|| sysctl -n machdep.cpu.brand_string 2>/dev/null || uname -m"
)


@dataclass(frozen=True)
class Reading:
    devices: Sequence[Device] = ()
    problem: str | None = None


def local_type() -> str:
    return next((kind for kind, files in _DEVICE_FILES.items() if any(Path("/dev").glob(files))), "cpu")


def identify(kind: str, node: str, cpu_model: str) -> Reading:
    if kind != "cpu":
        return Reading(problem=f"the identity of {kind} devices is not read")
    model = " ".join(cpu_model.split())
    return Reading([Device(id=f"{node}/{model}", model=model)]) if model else Reading(problem="no CPU model was read")
