"""A file tree and an nvidia-smi shaped like a machine with accelerators, on which the real probes run."""

import os
import subprocess
from pathlib import Path

from parity_runner.devices import PRESETS, DeviceReading, identify, identify_any
from parity_runner.devices.counters import Reading
from parity_runner.devices.probe import SCRIPTS
from parity_runner.devices.reading import reading_of

NODE = "node-1"
H100 = "NVIDIA H100 80GB HBM3"


def uuid(number: int) -> str:
    return f"{number + 1:02x}5d0c77-7333-4d90-ac82-3e22ee5f88ee"


def gpu(number: int) -> str:
    return f"GPU-{uuid(number)}"


def mig(number: int) -> str:
    return f"MIG-{uuid(100 + number)}"


def card_line(number: int, model: str = H100) -> str:
    return f"GPU {number}: {model} (UUID: {gpu(number)})"


def slice_line(number: int) -> str:
    return f"  MIG 1g.10gb     Device  {number}: (UUID: {mig(number)})"


def ids(reading: DeviceReading) -> list[str]:
    assert reading.problem is None
    return [device.id for device in reading.devices]


class Machine:
    def __init__(self, root: Path, shell: tuple[str, ...] = ("/bin/sh",), path: str = os.defpath) -> None:
        self.root = root
        self._shell = shell
        self.path = f"{root}/bin:{path}"

    def write(self, name: str, text: str = "") -> Path:
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def tool(self, script: str) -> None:
        self.write("bin/nvidia-smi", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def nvidia(self, *lines: str, mig_mode: str = "Disabled") -> None:
        cards = [line.rpartition("UUID: ")[2].rstrip(")") for line in lines if line.startswith("GPU")]
        rows = [f"{card}, 165292301796{at}, 580.65.06, 96.00.74.00.01, {mig_mode}" for at, card in enumerate(cards)]
        listing, table = self.write("listing", "\n".join(lines) + "\n"), self.write("table", "\n".join(rows) + "\n")
        query = "--query-gpu=uuid,serial,driver_version,vbios_version,mig.mode.current --format=csv,noheader"
        # Any other query is answered from the files in a directory that is named for its second field.
        other = f'field=${{1#*,}}; cat "{self.root}/answers/${{field%%,*}}"/* 2>/dev/null || exit 2'
        self.tool(f'case "$*" in -L) cat "{listing}" ;; "{query}") cat "{table}" ;; *) {other} ;; esac')

    def answer(self, field: str, number: int, cells: str) -> Path:
        """A card's row in the query whose second field is `field`."""
        return self.write(f"answers/{field}/{number}", f"{gpu(number)}, {cells}\n")

    def rngd(self, number: int, *, given: bool = True, cores: tuple[str, ...] = ("0-3", "4-7"), **files: str) -> None:
        usual = {"device_uuid": uuid(number).upper(), "device_sn": f"RNGD{number}", "device_type": "RNGD"}
        versions = {"fw_version": "2026.4.0, 0a1b2c3", "version": "2026.4.1, 4d5e6f7"}
        for name, text in (usual | versions | files).items():
            self.write(f"sys/class/rngd_mgmt/rngd!npu{number}mgmt/{name}", text + "\n")
        for suffix in ("mgmt", "ch0", *(f"pe{each}" for each in cores)) if given else ():
            self.write(f"dev/rngd/npu{number}{suffix}")

    def render_node(self, minor: int, directory: str, *, given: bool = True, **files: str) -> None:
        device = self.root / "sys/devices" / directory
        device.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (device / name).write_text(text + "\n")
        link = self.root / f"sys/class/drm/renderD{minor}/device"
        link.parent.mkdir(parents=True)
        link.symlink_to(device)
        if given:
            self.write(f"dev/dri/renderD{minor}")

    def kfd_node(self, number: int, minor: int, location: int, unique_id: int = 0) -> None:
        self.write("dev/kfd")
        nodes = "sys/class/kfd/kfd/topology/nodes"
        self.write(f"{nodes}/0/properties", "simd_count 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\n")
        properties = (
            f"simd_count 1216\nlocation_id {location}\ndomain 0\ndrm_render_minor {minor}\nunique_id {unique_id}"
        )
        self.write(f"{nodes}/{number}/properties", properties + "\n")

    def amd(self, minor: int, bus: int, kfd: int, *, given: bool = True, unique_id: int = 0, mode: str = "SPX") -> None:
        self.write("sys/module/amdgpu/version", "6.12.12\n")
        self.render_node(
            minor,
            f"pci0000:00/0000:{bus:02x}:00.0",
            given=given,
            vendor="0x1002",
            product_name="AMD Instinct MI300X OAM",
            vbios_version="113-M3000100-102",
            current_compute_partition=mode,
            **({"unique_id": f"{unique_id:016x}"} if unique_id else {}),
        )
        self.kfd_node(kfd, minor, bus << 8, unique_id)

    def probe(self, kind: str, env: dict[str, str] | None = None) -> str:
        command = [*self._shell, SCRIPTS / f"probe-{kind}.sh", self.root]
        done = subprocess.run(command, env={"PATH": self.path, **(env or {})}, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def counters(self, *pids: int) -> Reading:
        command = [*self._shell, SCRIPTS / "counters.sh", self.root, *map(str, pids)]
        done = subprocess.run(command, env={"PATH": self.path}, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return reading_of(NODE, done.stdout)

    def read(self, kind: str, env: dict[str, str] | None = None, **options) -> DeviceReading:
        return identify(kind, NODE, self.probe(kind, env), **options)

    def read_any(self, **env: str) -> DeviceReading:
        return identify_any(NODE, {kind: self.probe(kind, env) for kind in PRESETS})
