"""How long the commands that start nothing take."""

from statistics import median

from benchmarks.metering import PARITY, metered
from benchmarks.table import Row
from testbed.images import CHECKOUT

_TRIES = 9
_STUDY = CHECKOUT / "examples" / "studies" / "rngd-batch-dependence.yaml"


def rows() -> list[Row]:
    found = []
    for name, arguments, goal in (("parity --help", ["--help"], 0.3), ("parity plan", ["plan", str(_STUDY)], 1)):
        seconds = median(metered(PARITY, *arguments).seconds for _ in range(_TRIES))
        found.append(Row(f"`{name}`", f"{seconds:.2f} s", f"{goal} s", seconds <= goal))
    return found
