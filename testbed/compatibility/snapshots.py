"""Extends the snapshots of what programs rely on. It refuses a change that would break one."""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path

from testbed.compatibility import STORED, interfaces, schemas, waves
from testbed.compatibility.promises import Surface, breaks, parsed, written
from testbed.errors import TestbedError, exit_with

COMMAND = "python -m testbed.compatibility.snapshots"
SURFACES: dict[str, Callable[[], Surface]] = {
    "resources": schemas.resources,
    "rules": schemas.rules,
    "values": schemas.values,
    "results": schemas.results,
    "commands": interfaces.commands,
    "python": interfaces.python,
    "metrics": interfaces.metrics,
    "waves": waves.waves,
}


def promised(name: str) -> Surface:
    return parsed(_file(name).read_text())


def _file(name: str) -> Path:
    return STORED / f"snapshots/{name}.txt"


def extend(present: dict[str, Surface], *, unchecked: Collection[str]) -> None:
    """Write the snapshots, unless one that is checked would lose a promise."""
    checked = [name for name in present if name not in unchecked]
    if found := [each for name in checked for each in breaks(promised(name), present[name])]:
        raise TestbedError("\n  ".join(["these changes break programs; undo them, or see --help:", *found]))
    for name, surface in present.items():
        _file(name).write_text(written(surface))


def parser_for(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("--unreleased", action="store_true", help="take breaks too: no release has what they break")
    return parser


def main() -> int:
    parser = parser_for(COMMAND, __doc__)
    parser.add_argument(
        "--rules-checked", action="store_true", help="take new CEL rules: they refuse no resource that was valid"
    )
    arguments = parser.parse_args()
    unchecked = SURFACES if arguments.unreleased else ["rules"] if arguments.rules_checked else []
    extend({name: surface() for name, surface in SURFACES.items()}, unchecked=unchecked)
    return 0


if __name__ == "__main__":
    exit_with(main)
