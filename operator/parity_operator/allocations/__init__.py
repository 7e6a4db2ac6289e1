"""The ways of giving blocks their device. Nothing outside this package knows one by name."""

from parity_operator.allocations.allocation import Allocation
from parity_operator.allocations.per_pod import PerPod
from parity_operator.run import Run

_ALLOCATIONS: dict[str, Allocation] = {"PerPod": PerPod()}


def choose(run: Run) -> str:
    return "PerPod"


def allocation_of(run: Run) -> Allocation:
    return _ALLOCATIONS[run.status.allocation or choose(run)]
