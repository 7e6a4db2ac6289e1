"""AMD: a card is its node and PCI address, since some cards have no UUID and the DRA driver publishes none.

The card's unique ID, where it has one, is recorded as its serial. A partition adds its render node to its card's id.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from parity_runner.devices import dra, figures, visibility
from parity_runner.devices.counters import Card
from parity_runner.devices.device import Device, UnknownDevice
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import Probe
from parity_runner.devices.use import MIN_MODEL_MIB

_DRIVER = "gpu.amd.com"
_STANDARD = "resource.kubernetes.io"
_DRIVER_LABEL = "amd.com/gpu.driver-version"
_PRODUCT_LABEL = "amd.com/gpu.product-name"
_VENDOR = "0x1002"
_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_ID = re.compile(rf"[^/]+/({_ADDRESS.pattern})(?:/renderD([1-9][0-9]{{0,6}}))?")
_SLICE_NAME = re.compile(r"gpu-[0-9]+-([0-9]+)")
_NVIDIA_UUID = re.compile(r"MIG-|GPU-[0-9a-f]{8}-")
# Where the driver's releases have put a card's address.
_ADDRESS_ATTRIBUTES = ((_STANDARD, "pciBusID"), (_DRIVER, "pciAddr"), (_DRIVER, "parentPciAddr"))


@dataclass(frozen=True)
class _Agent:
    device: Device
    order: int | None
    """Its KFD node's number, by which ROCm counts."""


class Amd(Preset):
    resource = "amd.com/gpu"
    device_class = _DRIVER
    driver = _DRIVER
    node_labels = (_DRIVER_LABEL, _PRODUCT_LABEL)
    variables = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

    def visible(self, node: str, probe: Probe) -> list[Device]:
        # HIP counts among the devices that ROCr has left, and reads CUDA's variable if its own is unset.
        rocr, hip, cuda = self.variables
        names = (rocr, cuda if probe.one(hip) is None else hip)
        lists = {name: value for name in names if (value := probe.one(name)) is not None}
        if any(map(visibility.hides_all, lists.values())) or _NVIDIA_UUID.match(lists.get(cuda, "")):
            return []
        agents = sorted(_agents(node, probe), key=lambda agent: agent.order or 0)
        for name, value in lists.items():
            agents = _chosen(agents, name, value)
        return [agent.device for agent in agents]

    def counters(self, node: str, probe: Probe) -> list[Card]:
        return [
            _counters(f"{node}/{files['address']}", files, _is_held(render, probe))
            for render, files in probe.devices.items()
            if render.startswith("renderD") and _ADDRESS.fullmatch(files.get("address", ""))
        ]

    def with_labels(self, device: Device, labels: Mapping[str, str]) -> Device:
        return device.with_defaults(driver=labels.get(_DRIVER_LABEL), model=labels.get(_PRODUCT_LABEL))

    def from_slice(self, node: str, device: Mapping[str, Any]) -> Device | None:
        found = dra.attributes(_DRIVER, device)
        names = (f"{domain}/{name}".removeprefix(f"{_DRIVER}/") for domain, name in _ADDRESS_ATTRIBUTES)
        address = next(filter(None, map(found.get, names)), "")
        if not _ADDRESS.fullmatch(address):
            return None
        card = Device(id=f"{node}/{address}").with_defaults(
            model=found.get("productName"), driver=found.get("driverVersionFull") or found.get("driverVersion")
        )
        if found.get("type") != "amdgpu-partition":
            return card
        # A partition that the driver makes on demand has no render node yet.
        name = _SLICE_NAME.fullmatch(device.get("name", ""))
        return _partition(card, f"renderD{name[1]}") if name else None

    def selector(self, ids: Sequence[str]) -> str:
        """CEL sees neither a device's node nor its name, so this may match more than the ids: check the allocation."""
        found = list(filter(None, map(_ID.fullmatch, ids)))
        partition = dra.one_of(_DRIVER, "type", ["amdgpu-partition"])
        render = dra.attribute(_DRIVER, "renderIndex")
        terms = []
        if cards := [each[1] for each in found if not each[2]]:
            terms.append(f"(!{partition} && {_address_in(cards)})")
        if parts := [each for each in found if each[2]]:
            minors = ", ".join(each[2] for each in parts)
            at = _address_in([each[1] for each in parts])
            terms.append(f"({partition} && {at} && (!has({render}) || {render} in [{minors}]))")
        return " || ".join(terms) or "false"


def _address_in(addresses: Sequence[str]) -> str:
    return f"({' || '.join(dra.one_of(domain, name, addresses) for domain, name in _ADDRESS_ATTRIBUTES)})"


def _partition(card: Device, render: str) -> Device:
    return card.model_copy(update={"id": f"{card.id}/{render}", "parent": card.id, "sharing": "partition"})


def _agents(node: str, probe: Probe) -> list[_Agent]:
    topology = {
        f"renderD{properties['drm_render_minor']}": (int(name.removeprefix("kfd")), properties)
        for name, properties in probe.devices.items()
        if re.fullmatch("kfd[0-9]+", name) and "drm_render_minor" in properties
    }
    agents = []
    for render, files in probe.devices.items():
        if not render.startswith("renderD"):
            continue
        order, properties = topology.get(render, (None, {}))
        address = files.get("address", "")
        if files.get("vendor") == _VENDOR and _ADDRESS.fullmatch(address):
            split = files.get("current_compute_partition", "SPX") in ("DPX", "TPX", "QPX", "CPX")
        elif located := _location(properties):
            address, split = located, address.startswith("amdgpu_xcp")
        elif _may_be_amd(files, order, probe, has_topology=bool(topology)):
            raise UnknownDevice(
                f"sysfs does not say which card /dev/dri/{render} is; "
                "let the server read /sys/class/drm and /sys/class/kfd"
            )
        else:
            continue
        card = Device(
            id=f"{node}/{address}",
            model=files.get("product_name"),
            serial=_unique_id(properties.get("unique_id", ""), 10) or _unique_id(files.get("unique_id", ""), 16),
            driver=probe.one("version"),
            firmware=files.get("vbios_version"),
        )
        agents.append(_Agent(_partition(card, render) if split else card, order))
    return agents


def _may_be_amd(files: Mapping[str, str], order: int | None, probe: Probe, *, has_topology: bool) -> bool:
    """Whether a render node without an address may be an AMD device, not another vendor's or a spare."""
    if order is not None or files.get("vendor") == _VENDOR:
        return True
    # A card that can be partitioned has a render node for every partition that it could have.
    if files.get("address", "").startswith("amdgpu_xcp"):
        return not has_topology
    return not files.get("address") and probe.one("file") is not None


def _location(properties: Mapping[str, str]) -> str | None:
    """The kernel puts a partition's number where the PCI function would be."""
    try:
        domain, location = int(properties["domain"]), int(properties["location_id"])
    except (KeyError, ValueError):
        return None
    return f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.0" if domain or location else None


def _unique_id(text: str, base: int) -> str | None:
    """As ROCm writes it. Zero means none."""
    try:
        number = int(text, base)
    except ValueError:
        return None
    return f"GPU-{number:016x}" if number else None


def _chosen(agents: Sequence[_Agent], variable: str, value: str) -> list[_Agent]:
    if len(agents) > 1 and any(agent.order is None for agent in agents):
        raise UnknownDevice(
            f"{variable} cannot be resolved without the cards' order; let the server read /sys/class/kfd"
        )
    uuids = [agent.device.serial or "" for agent in agents]
    return [agents[at] for at in visibility.positions(variable, value, uuids)] if agents else []


def _is_held(render: str, probe: Probe) -> bool | None:
    """ROCm opens every card that it can, so only the memory that the kernel charges to the open file counts."""
    opened = [(name, "".join(kib)) for _, name, *kib in probe.opened() if name.startswith("renderD")]
    holding = {name for name, kib in opened if (figures.decimal(kib, 1024) or 0) >= MIN_MODEL_MIB}
    if render in holding:
        return True
    return False if probe.saw_every_process and (holding or render not in dict(opened)) else None


def _counters(id: str, files: Mapping[str, str], by_server: bool | None) -> Card:
    # An APU keeps a model in the system's memory.
    vram, gtt = (figures.decimal(files.get(f"mem_info_{pool}_used"), 1 << 20) for pool in ("vram", "gtt"))
    counts = " ".join(text for name, text in files.items() if name.endswith("_err_count"))
    errors = {
        kind: sum(map(int, found))
        for kind, key in (("uncorrected", "ue"), ("corrected", "ce"))
        if (found := re.findall(rf"\b{key}: ([0-9]{{1,18}})\b", counts))
    }
    return Card(
        id=id,
        kind="amd",
        by_server=by_server,
        memory_mib=None if vram is None else round(vram + (gtt or 0), 3),
        busy_percent=figures.decimal(files.get("gpu_busy_percent")),
        celsius=figures.hottest(files, "junction"),
        errors=errors or None,
    )
