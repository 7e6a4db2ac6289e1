"""The lists in CUDA_VISIBLE_DEVICES and in ROCm's variables, which share one syntax."""

import re
from collections.abc import Sequence

from parity_runner.devices.device import UnknownDevice
from parity_runner.devices.probe import quoted

_INDEX = re.compile(r"-?[0-9]{1,9}")


def hides_all(value: str | None) -> bool:
    return value is not None and value.strip() in ("", "-1", "NoDevFiles")


def has_index(value: str) -> bool:
    return any(_INDEX.fullmatch(entry.strip()) for entry in value.split(","))


def positions(variable: str, value: str, uuids: Sequence[str]) -> list[int]:
    """Which devices the list leaves visible. Raises UnknownDevice if runtimes might disagree."""
    chosen: list[int] = []
    for entry in [] if hides_all(value) else map(str.strip, value.removesuffix(",").split(",")):
        if _INDEX.fullmatch(entry):
            # The runtimes end the list at an index that no device has.
            if not 0 <= int(entry) < len(uuids):
                break
            matches = [int(entry)]
        else:
            matches = [at for at, uuid in enumerate(uuids) if len(entry) > len("GPU-") and uuid.startswith(entry)]
        if len(matches) != 1 or matches[0] in chosen:
            raise UnknownDevice(
                f"{variable}: {quoted(entry)} does not name exactly one new device; "
                "list each device once, by its index or its whole UUID"
            )
        chosen += matches
    return chosen
