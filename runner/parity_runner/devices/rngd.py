"""FuriosaAI RNGD: a card is the UUID in its management device's sysfs directory."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from parity_runner.devices import dra, figures
from parity_runner.devices.counters import Card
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
_FLAG = "--devices"
_FURIOSA_LLM = re.compile("furiosa[-_]llm")
_TASK_CYCLES = re.compile(r"\bTaskCycleCount\s*[:=]?\s*(\S+)")
# Bit 0 says only that the card is idle.
_THROTTLING = {
    1 << 1: "thermal",
    1 << 2 | 1 << 6: "power cap",
    1 << 3 | 1 << 4 | 1 << 7: "clock cap",
    1 << 5: "bus limit",
    -1 << 8: "other",
}


class Rngd(Preset):
    resource = "furiosa.ai/rngd"
    device_class = _DRIVER
    driver = _DRIVER
    # The driver needs io_uring, which the container runtimes' default profiles deny.
    seccomp_profile: ClassVar[dict[str, str]] = {"type": "Unconfined"}
    node_labels = (_DRIVER_LABEL, _FIRMWARE_LABEL)
    variables = (_VARIABLE,)

    @property
    def chooser(self) -> str:
        return f"furiosa-llm's {_FLAG} (such as npu:3; it ignores {_VARIABLE})"

    def visible(self, node: str, probe: Probe) -> list[Device]:
        cards: dict[str, set[int]] = defaultdict(set)
        for file in filter(None, map(_FILE.match, probe.all("file"))):
            cards[file[1]] |= _cores(file)
        if cards and (choice := _choice(probe)):
            cards = _chosen(cards, *choice)
        return [_card(number, cores, probe) for number, cores in cards.items()]

    def counters(self, node: str, probe: Probe) -> list[Card]:
        held = {name.partition("pe")[0] for _, name, *_ in probe.opened() if name.startswith("npu")}
        # A server with no card's file open may work through a process that is not its own, as `docker run` does.
        absent = False if held and probe.saw_every_process else None
        return [
            _counters(uuid.upper(), files, True if name in held else absent)
            for name, files in probe.devices.items()
            if name.startswith("npu") and (uuid := as_uuid(files.get("device_uuid", "")))
        ]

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


def _choice(probe: Probe) -> tuple[str, str] | None:
    """The setting that chooses the server's cards, and its value."""
    variable, argv = probe.one(_VARIABLE), probe.server.argv
    # The command may be inside a shell's script.
    for words in (argv, *map(_shell_words, argv)):
        if (value := _flag_in(words)) in (f"${_VARIABLE}", f"${{{_VARIABLE}}}") and variable is not None:
            return _VARIABLE, variable
        if value and value.startswith("npu") and "$" not in value:
            return _FLAG, value
    if variable is None or any(map(_FURIOSA_LLM.search, (probe.server.engine, *argv))):
        return None
    return _VARIABLE, variable


def _shell_words(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def _flag_in(words: Sequence[str]) -> str | None:
    """The last one counts, so that an arm's args can override the server's."""
    value = None
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, attached = word.partition("=")
        if name in (_FLAG, _FLAG.removesuffix("s")):
            value = attached if equals else following
    return value


def _chosen(cards: Mapping[str, set[int]], setting: str, value: str) -> dict[str, set[int]]:
    """A card keeps the host's number in a container."""
    chosen: dict[str, set[int]] = defaultdict(set)
    for entry in filter(None, map(str.strip, value.split(","))):
        if not (found := _ENTRY.fullmatch(entry)) or found[1] not in cards:
            here = ",".join(f"npu:{number}" for number in cards)
            raise UnknownDevice(f"{setting}: {quoted(entry)} names no card that the server has; choose from {here}")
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


def _counters(id: str, files: Mapping[str, str], by_server: bool | None) -> Card:
    states = files.get("pe_occupancy", "").split()
    known = bool(states) and set(states) <= {"0", "1"}
    metrics = (_TASK_CYCLES.search(files.get(f"pe{core}", "")) for core, state in enumerate(states) if state == "1")
    cycles = [number for found in metrics if found and (number := figures.whole(found[1])) is not None]
    reason = files.get("throttle_reason", "").rpartition(" ")[2].removeprefix("0x")
    state = files.get("device_state", "0")
    return Card(
        id=id,
        kind="rngd",
        by_server=by_server,
        occupied_cores=states.count("1") if known else None,
        task_cycles=sum(cycles) if known and (cycles or "1" not in states) else None,
        celsius=figures.hottest(files, "PEAK"),
        throttling=figures.flags(figures.whole(f"0x{reason}"), _THROTTLING),
        fault=None if state == "0" else f"device_state {quoted(state)}",
    )
