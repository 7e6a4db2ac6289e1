"""NVIDIA: a card or a MIG slice is the UUID that nvidia-smi lists."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from parity_runner.devices import dra, figures, visibility
from parity_runner.devices.counters import Card
from parity_runner.devices.device import Device, UnknownDevice
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import Probe, as_uuid, quoted

_DRIVER = "gpu.nvidia.com"
_VARIABLE = "CUDA_VISIBLE_DEVICES"
_DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
_STRATEGY_LABEL = "nvidia.com/gpu.sharing-strategy"
_GKE_STRATEGY_LABEL = "cloud.google.com/gke-gpu-sharing-strategy"
_STRATEGIES = {"time-slicing": "time-slicing", "time-sharing": "time-slicing", "mps": "mps"}
_PRODUCT_LABEL = "nvidia.com/gpu.product"
_CARD = re.compile(r"GPU \d+: (.*) \(UUID: (.*)\)")
_SLICE = re.compile(r"MIG (\S+) +Device +\d+: \(UUID: (.*)\)")
# Drivers before 470 name a slice MIG-GPU-<its card's UUID>/<instance>/<instance>.
_ID = re.compile(r"(?:GPU|MIG|MIG-GPU)-([0-9a-f-]{36})(?:/\d+/\d+)?")
_NONE_FOUND = ("No devices were found", "No devices found.")
_ADVICE = "make nvidia-smi work where the server runs, or set accelerator.type to what the server uses"
# The other bits say that the card is idle, or that its clocks are as they were set.
_THROTTLING = {0x4: "power cap", 0x20 | 0x40: "thermal", 0x80: "power brake", 0x8: "hardware slowdown"}
_SLOWED = ("power cap", "thermal", "hardware thermal", "power brake")


class Nvidia(Preset):
    resource = "nvidia.com/gpu"
    device_class = _DRIVER
    driver = _DRIVER
    node_labels = (_DRIVER_LABEL, _STRATEGY_LABEL, _GKE_STRATEGY_LABEL, _PRODUCT_LABEL)
    variables = (_VARIABLE,)

    def visible(self, node: str, probe: Probe) -> list[Device]:
        value = probe.one(_VARIABLE)
        if visibility.hides_all(value) or not (devices := _listed(probe)):
            return []
        if probe.one("CUDA_MPS_PIPE_DIRECTORY"):
            devices = [device.model_copy(update={"sharing": "mps"}) for device in devices]
        if value is None:
            return devices
        chosen = [devices[at] for at in visibility.positions(_VARIABLE, value, [device.id for device in devices])]
        if visibility.has_index(value) and len(chosen) < len(devices):
            _check_order(devices, probe, any_chosen=bool(chosen))
        return chosen

    def counters(self, node: str, probe: Probe) -> list[Card]:
        if (status := probe.one("memory_status")) not in (None, "0"):
            said = " ".join(probe.all("memory")).strip()
            if said in _NONE_FOUND:
                return []
            fault = "gave no answer" if status == "137" else f"failed with status {status}"
            raise UnknownDevice(f"nvidia-smi {fault}" + (f": {quoted(said)}" if said else ""))
        return [_counters(uuid, probe) for uuid, *_ in _rows(probe, "memory") if _is_id(uuid)]

    def with_labels(self, device: Device, labels: Mapping[str, str]) -> Device:
        device = device.with_defaults(driver=labels.get(_DRIVER_LABEL))
        # These take precedence over "mig", which the parent still shows: they put other tenants on the slice itself.
        for label in (_STRATEGY_LABEL, _GKE_STRATEGY_LABEL):
            if strategy := _STRATEGIES.get(labels.get(label, "").lower().replace("_", "-")):
                return device.model_copy(update={"sharing": strategy})
        if labels.get(_PRODUCT_LABEL, "").endswith("-SHARED") and device.sharing != "mps":
            return device.model_copy(update={"sharing": "time-slicing"})
        return device

    def from_slice(self, node: str, device: Mapping[str, Any]) -> Device | None:
        found = dra.attributes(_DRIVER, device)
        if not _is_id(uuid := found.get("uuid", "")):
            return None
        return Device(
            id=uuid,
            model=found.get("productName"),
            driver=found.get("driverVersion"),
            parent=found.get("parentUUID"),
            sharing="mig" if uuid.startswith("MIG-") else None,
        )

    def selector(self, ids: Sequence[str]) -> str:
        return dra.one_of(_DRIVER, "uuid", ids)


def _is_id(text: str) -> bool:
    return bool((found := _ID.fullmatch(text)) and as_uuid(found[1]))


def _listed(probe: Probe) -> list[Device]:
    """In nvidia-smi's order, with a card in MIG mode replaced by its slices."""
    lines = _smi_lines(probe, "list")
    if not lines or lines[0] in _NONE_FOUND:
        if file := probe.one("file"):
            fault = "lists no card" if probe.one("list_status") else "is not on PATH"
            raise UnknownDevice(f"{file} exists, but nvidia-smi {fault}; {_ADVICE}")
        return []
    rows = ([cell.strip() for cell in line.split(",")] for line in _smi_lines(probe, "query"))
    details = {row[0]: [None if cell.startswith(("[", "N/A")) else cell for cell in row[1:]] for row in rows}
    cards: list[Device] = []
    devices: list[Device] = []
    in_mig_mode: set[str] = set()
    for line in lines:
        found = _CARD.fullmatch(line) or (_SLICE.fullmatch(line) if cards else None)
        if not found or not _is_id(found[2]):
            raise UnknownDevice(f"nvidia-smi -L gave no usable UUID in {quoted(line)}; {_ADVICE}")
        name, uuid = found.groups()
        if found.re is _CARD:
            serial, driver, firmware, mig, *_ = [*details.get(uuid, []), None, None, None, None]
            cards.append(Device(id=uuid, model=name, serial=serial, driver=driver, firmware=firmware))
            devices.append(cards[-1])
            if mig == "Enabled":
                in_mig_mode.add(uuid)
        else:
            card = cards[-1]
            in_mig_mode.add(card.id)
            own = {"id": uuid, "model": f"{card.model} MIG {name}", "parent": card.id, "sharing": "mig"}
            devices.append(card.model_copy(update=own))
    if not (usable := [device for device in devices if device.id not in in_mig_mode]):
        raise UnknownDevice(f"{cards[0].id} is in MIG mode, but the server has none of its slices; give it one")
    return usable


def _smi_lines(probe: Probe, key: str) -> list[str]:
    lines = [line.strip() for line in probe.all(key) if line.strip()]
    status = probe.one(f"{key}_status")
    if status not in (None, "0") and not (key == "list" and len(lines) == 1 and lines[0] in _NONE_FOUND):
        detail = f": {quoted(' '.join(lines))}" if lines else ""
        raise UnknownDevice(f"nvidia-smi failed with status {status}{detail}; {_ADVICE}")
    return lines


def _check_order(devices: Sequence[Device], probe: Probe, *, any_chosen: bool) -> None:
    """nvidia-smi counts in PCI order. CUDA counts fastest first, which is the same only among equal cards."""
    has_mig = len(_smi_lines(probe, "list")) > len(devices)
    if has_mig or any(device.sharing for device in devices):
        raise UnknownDevice(f"{_VARIABLE}: an index is ambiguous under MIG or MPS; give the UUID from nvidia-smi -L")
    if any_chosen and len({device.model for device in devices}) > 1 and probe.one("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise UnknownDevice(
            f"{_VARIABLE}: CUDA may number cards of different models differently from nvidia-smi; "
            "give the UUID from nvidia-smi -L, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        )


def _rows(probe: Probe, key: str) -> list[list[str]]:
    """None of a query that failed."""
    lines = probe.all(key) if probe.one(f"{key}_status") == "0" else []
    return [[cell.strip() for cell in line.split(",")] for line in lines]


def _counters(uuid: str, probe: Probe) -> Card:
    def cells(key: str, count: int) -> list[str]:
        row = next((row[1:] for row in _rows(probe, key) if row[0] == uuid), [])
        return row if len(row) == count else [""] * count

    memory, busy = cells("memory", 2)
    celsius, *counts = cells("health", 3)
    errors = zip(("uncorrected", "corrected"), map(figures.whole, counts), strict=True)
    slowed = zip(_SLOWED, (figures.decimal(each, 10**6) for each in cells("slowed", len(_SLOWED))), strict=True)
    return Card(
        id=uuid,
        kind="nvidia",
        by_server=_is_held(uuid, probe),
        memory_mib=figures.decimal(memory),
        busy_percent=figures.decimal(busy),
        celsius=figures.decimal(celsius),
        throttling=figures.flags(
            figures.whole(cells("throttling", 1)[0] or cells("old_throttling", 1)[0]), _THROTTLING
        ),
        throttled_seconds={reason: seconds for reason, seconds in slowed if seconds is not None} or None,
        errors={kind: count for kind, count in errors if count is not None} or None,
    )


def _is_held(uuid: str, probe: Probe) -> bool | None:
    """CUDA opens every card's file, and in a container the list of processes may be empty or have the host's numbers.

    So a process counts only if it is listed and has such a file open, and the list clears a card only once it has
    named the server on another.
    """
    opening = {pid for pid, name, *_ in probe.opened() if name.startswith("nvidia")}
    has_files = bool(probe.all("nvidia_file"))
    own = opening if has_files else set(probe.all("pid"))
    holding = {row[0] for row in _rows(probe, "processes") if row[-1] in own}
    if uuid in holding:
        return True
    return False if probe.saw_every_process and (holding or (has_files and not opening)) else None
