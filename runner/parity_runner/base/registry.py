"""Collects the kinds of a package, so that adding one takes its module and one line."""

from importlib import import_module
from typing import Any


def registered(package: str, *classes: str) -> dict[str, Any]:
    """The classes, each written as `module.Class` within `package`, by their `name`."""
    found: dict[str, Any] = {}
    for entry in classes:
        module, _, attribute = entry.partition(".")
        kind = getattr(import_module(f"{package}.{module}"), attribute)
        if found.setdefault(kind.name, kind) is not kind:
            raise TypeError(f'{package}: two kinds are named "{kind.name}"; rename {entry}')
    return found
