"""FuriosaAI RNGD: a card is the UUID in its management device's sysfs directory."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from parity_runner.devices import dra
from parity_runner.devices.device import Device, UnknownDevice
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import Probe, as_uuid, quoted

_DRIVER = "npu.furiosa.ai"
_VARIABLE = "FURIOSA_DEVICES"
_DRIVER_LABEL = "furiosa.ai/driver.version"
_FIRMWARE_LABEL = "furiosa.ai/firmware.version"
_ALL_CORES = frozenset(range(8))
_FILE = re.compile(r"npu([0-9]+)(?:pe([0-7])(?:-([0-7]))?)?")
_ENTRY = re.compile(r"npu:([0-9]+)(?::\*|:([0-7])(?:-([0-7]))?)?")


class Rngd(Preset):
    resource = "furiosa.ai/rngd"
    device_class = _DRIVER
    driver = _DRIVER
    # The driver needs io_uring, which the container runtimes' default profiles deny.
    seccomp_profile: ClassVar[dict[str, str]] = {"type": "Unconfined"}
    node_labels = (_DRIVER_LABEL, _FIRMWARE_LABEL)
    variables = (_VARIABLE,)

    def visible(self, node: str, probe: Probe) -> list[Device]:
        cards: dict[str, set[int]] = defaultdict(set)
        for file in filter(None, map(_FILE.match, probe.all("file"))):
            cards[file[1]] |= _cores(file)
        if cards and (value := probe.one(_VARIABLE)) is not None:
            cards = _chosen(cards, value)
        return [_card(number, cores, probe) for number, cores in cards.items()]

    def with_labels(self, device: Device, labels: Mapping[str, str]) -> Device:
        return device.with_defaults(driver=labels.get(_DRIVER_LABEL), firmware=labels.get(_FIRMWARE_LABEL))

    def from_slice(self, node: str, device: Mapping[str, Any]) -> Device | None:
        found = dra.attributes(_DRIVER, device)
        if not (uuid := as_uuid(found.get("uuid", ""))):
            return None
        return Device(id=uuid.upper(), model=found.get("arch"), driver=found.get("driverVersion"))

    def selector(self, ids: Sequence[str]) -> str:
        return dra.one_of(_DRIVER, "uuid", (form for each in ids for form in (each.upper(), each.lower())))


def _cores(found: re.Match[str]) -> set[int]:
    return set(range(int(found[2]), int(found[3] or found[2]) + 1)) if found[2] else set()


def _chosen(cards: Mapping[str, set[int]], value: str) -> dict[str, set[int]]:
    """A card keeps the host's number in a container."""
    chosen: dict[str, set[int]] = defaultdict(set)
    for entry in filter(None, map(str.strip, value.split(","))):
        if not (found := _ENTRY.fullmatch(entry)) or found[1] not in cards:
            here = ",".join(f"npu:{number}" for number in cards)
            raise UnknownDevice(f"{_VARIABLE}: {quoted(entry)} names no card that the server has; choose from {here}")
        chosen[found[1]] |= _cores(found) or cards[found[1]] or _ALL_CORES
    return chosen


def _card(number: str, cores: set[int], probe: Probe) -> Device:
    name = f"npu{number}mgmt"
    if (files := probe.devices.get(name)) is None:
        raise UnknownDevice(f"npu{number} has no /dev/rngd/{name}; give the server all of the card's device files")
    if not (uuid := as_uuid(files.get("device_uuid", ""))):
        state = f"holds {quoted(files['device_uuid'])}" if "device_uuid" in files else "is empty or cannot be read"
        raise UnknownDevice(
            f"/sys/class/rngd_mgmt/rngd!{name}/device_uuid {state}, so the card has no identity; "
            "let the server read sysfs, and check the card with furiosa-smi info"
        )
    return Device(
        id=uuid.upper(),
        model=files.get("device_type"),
        serial=files.get("device_sn"),
        driver=files.get("version"),
        firmware=files.get("fw_version"),
        sharing="partition" if cores and cores != _ALL_CORES else None,
    )
