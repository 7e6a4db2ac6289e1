"""Adds the commands that need a cluster to `parity`. Nothing heavy is imported until one runs."""

from typing import Any


def register(commands: Any) -> None:
    pass
