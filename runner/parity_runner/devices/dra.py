"""Reads the attributes of a device in a ResourceSlice, and writes CEL that selects by them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any


def attributes(driver: str, device: Mapping[str, Any]) -> dict[str, str]:
    """As text. The driver's own attributes get their short names, whether or not the slice qualifies them."""
    return {
        name.removeprefix(f"{driver}/"): str(value[kind])
        for name, value in (device.get("attributes") or {}).items()
        for kind in ("string", "version", "int")
        if value.get(kind) is not None
    }


def attribute(domain: str, name: str) -> str:
    return f"device.attributes[{_literal(domain)}].{name}"


def one_of(domain: str, name: str, values: Iterable[str]) -> str:
    """Guarded by has(), since an error on any one device would abort the whole allocation."""
    literals = ", ".join(map(_literal, dict.fromkeys(values)))
    found = attribute(domain, name)
    return f"(has({found}) && {found} in [{literals}])" if literals else "false"


def _literal(text: str) -> str:
    # CEL has no escape for a lone surrogate.
    whole = text.encode(errors="replace").decode()
    return '"' + re.sub(r"[^A-Za-z0-9_./:-]", lambda found: f"\\U{ord(found[0]):08x}", whole) + '"'
