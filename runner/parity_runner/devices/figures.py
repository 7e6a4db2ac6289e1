"""Reads numbers from drivers' text. Whatever is not plainly a number is None."""

import re
from collections.abc import Mapping

_WHOLE = re.compile(r"0x[0-9a-fA-F]{1,16}|[0-9]{1,20}")
_DECIMAL = re.compile(r"(-?[0-9]{1,18}(?:\.[0-9]{1,9})?)(?: \S+)?")


def whole(text: str | None) -> int | None:
    if not text or not _WHOLE.fullmatch(text):
        return None
    return int(text, 16 if text.startswith("0x") else 10)


def decimal(text: str | None, per_unit: int = 1) -> float | None:
    """It may be followed by its unit."""
    found = _DECIMAL.fullmatch(text or "")
    return round(float(found[1]) / per_unit, 3) if found else None


def flags(bits: int | None, names: Mapping[int, str]) -> list[str] | None:
    return None if bits is None else list(dict.fromkeys(name for bit, name in names.items() if bits & bit))


def hottest(files: Mapping[str, str], *labels: str) -> float | None:
    """In degrees Celsius: the hwmon sensor with the first of these labels, or else the hottest."""
    sensors = {
        files.get(name.removesuffix("input") + "label", name): degrees
        for name, text in files.items()
        if re.fullmatch("temp[0-9]+_input", name) and (degrees := decimal(text, 1000)) is not None
    }
    return next((sensors[label] for label in labels if label in sensors), max(sensors.values(), default=None))
