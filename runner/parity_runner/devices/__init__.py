"""What differs between kinds of accelerator: how to ask for one, and how to tell which one a server has.

A reading without a problem allows a Pass, so anything uncertain is reported as a problem.
"""

from collections.abc import Mapping, Sequence

from parity_runner.base.wording import counted, listed
from parity_runner.devices.amd import Amd
from parity_runner.devices.cpu import Cpu
from parity_runner.devices.device import Device, DeviceReading, UnknownDevice
from parity_runner.devices.nvidia import Nvidia
from parity_runner.devices.preset import Preset
from parity_runner.devices.probe import NO_COMMAND, ServerCommand, parse, quoted
from parity_runner.devices.rngd import Rngd

__all__ = ["PRESETS", "Device", "DeviceReading", "Preset", "ServerCommand", "identify", "identify_any"]

PRESETS: dict[str, Preset] = {
    "rngd": Rngd(),
    "nvidia": Nvidia(),
    "amd": Amd(),
    "cpu": Cpu(),
}


def identify(
    kind: str,
    node: str,
    probe: str,
    server: ServerCommand = NO_COMMAND,
    *,
    count: int = 1,
    claimed: Sequence[Device] = (),
    labels: Mapping[str, str] = {},
) -> DeviceReading:
    """The devices of a server, from its probe's output, its command, its DRA allocation and its node's labels."""
    preset = PRESETS[kind]
    try:
        found = parse(probe, server)
        seen = preset.visible(node, found)
    except UnknownDevice as error:
        return DeviceReading(problem=str(error), on_cpu=kind == "cpu")
    if kind == "cpu":
        return DeviceReading(seen, on_cpu=True)
    settings = [f"{name}={quoted(value)}" for name in preset.variables for value in found.all(name)]
    if not seen and settings:
        return DeviceReading(
            problem=f"no {kind} device was found under {listed(settings)}; unset that, or name a device that it has"
        )
    claims = {device.id: device.model_dump() for device in claimed}
    devices = [
        preset.with_labels(device.with_defaults(**claims.get(device.id, {})), labels) for device in seen or claimed
    ]
    return DeviceReading(
        devices, _duplicate_problem(devices) or _claim_problem(devices, claimed) or _count_problem(kind, devices, count)
    )


def identify_any(node: str, probes: Mapping[str, str], server: ServerCommand = NO_COMMAND) -> DeviceReading:
    """For a spec that names no accelerator: every card in the probes of all kinds, or else the CPU."""
    try:
        vendors = (kind for kind in PRESETS if kind != "cpu")
        cards = [card for kind in vendors for card in PRESETS[kind].visible(node, parse(probes[kind], server))]
    except UnknownDevice as error:
        return DeviceReading(problem=str(error))
    return DeviceReading(cards, _duplicate_problem(cards)) if cards else identify("cpu", node, probes["cpu"])


def _duplicate_problem(devices: Sequence[Device]) -> str | None:
    ids = [device.id for device in devices]
    if twice := next((each for each in ids if ids.count(each) > 1), None):
        return f"{counted(ids.count(twice), 'device')} have the identity {twice}; give the server distinct devices"
    return None


def _claim_problem(devices: Sequence[Device], claimed: Sequence[Device]) -> str | None:
    seen, given = sorted(device.id for device in devices), sorted(device.id for device in claimed)
    if not given or seen == given:
        return None
    return (
        f"the server sees {listed(seen)}, but its claim has {listed(given)}; "
        "do not make its container privileged, and do not give or hide devices in its env or podTemplate"
    )


def _count_problem(kind: str, devices: Sequence[Device], count: int) -> str | None:
    if len(devices) == count:
        return None
    if not devices:
        return (
            f"no {kind} device was found where the server runs; "
            "check the driver and the server's access to it, or set accelerator.type to what the server uses"
        )
    fix = (
        f"set {PRESETS[kind].chooser} to the ones to use, and in a pod do not make the container privileged"
        if len(devices) > count
        else f"lower it, or check that {PRESETS[kind].chooser} hides none"
    )
    return f"the server sees {counted(len(devices), f'{kind} device')}, but accelerator.count is {count}; {fix}"
