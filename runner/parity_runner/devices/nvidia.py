"""NVIDIA: a card or a MIG slice is the UUID that nvidia-smi lists."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from parity_runner.devices import dra, visibility
from parity_runner.devices.device import Device, UnknownDevice
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import Probe, as_uuid, quoted

_DRIVER = "gpu.nvidia.com"
_VARIABLE = "CUDA_VISIBLE_DEVICES"
_DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
_STRATEGY_LABEL = "nvidia.com/gpu.sharing-strategy"
_PRODUCT_LABEL = "nvidia.com/gpu.product"
_CARD = re.compile(r"GPU \d+: (.*) \(UUID: (.*)\)")
_SLICE = re.compile(r"MIG (\S+) +Device +\d+: \(UUID: (.*)\)")
# Drivers before 470 name a slice MIG-GPU-<its card's UUID>/<instance>/<instance>.
_ID = re.compile(r"(?:GPU|MIG|MIG-GPU)-([0-9a-f-]{36})(?:/\d+/\d+)?")
_NONE_FOUND = ("No devices were found", "No devices found.")
_ADVICE = "make nvidia-smi work where the server runs, or set accelerator.type to what the server uses"


class Nvidia(Preset):
    resource = "nvidia.com/gpu"
    device_class = _DRIVER
    driver = _DRIVER
    node_labels = (_DRIVER_LABEL, _STRATEGY_LABEL, _PRODUCT_LABEL)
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

    def with_labels(self, device: Device, labels: Mapping[str, str]) -> Device:
        device = device.with_defaults(driver=labels.get(_DRIVER_LABEL))
        # These take precedence over "mig", which the parent still shows: they put other tenants on the slice itself.
        if (strategy := labels.get(_STRATEGY_LABEL)) in ("time-slicing", "mps"):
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
