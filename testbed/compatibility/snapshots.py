"""Extends the snapshots of what programs rely on. It refuses a change that would break one."""

import argparse
from collections.abc import Callable
from pathlib import Path

from testbed.compatibility import STORED, interfaces, schemas, waves
from testbed.compatibility.promises import Surface, breaks, parsed, written
from testbed.errors import TestbedError, exit_with

COMMAND = "python -m testbed.compatibility.snapshots"
SURFACES: dict[str, Callable[[], Surface]] = {
    "resources": schemas.resources,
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


def main() -> int:
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("--unreleased", action="store_true", help="take breaks too: no release has what they break")
    unreleased = parser.parse_args().unreleased
    present = {name: surface() for name, surface in SURFACES.items()}
    if not unreleased and (found := [each for name in present for each in breaks(promised(name), present[name])]):
        raise TestbedError("\n  ".join(["these changes break programs; undo them:", *found]))
    for name, surface in present.items():
        _file(name).write_text(written(surface))
    return 0


if __name__ == "__main__":
    exit_with(main)
