"""What every way of giving blocks their device provides."""

from abc import ABC, abstractmethod

from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import Object
from parity_runner.devices.device import Device
from parity_runner.formats.jobs import Turn


class Allocation(ABC):
    @abstractmethod
    def turn(self, run: Run) -> Turn:
        """Where the latest attempt's server runs."""

    @abstractmethod
    def serving(self, run: Run) -> list[Object]:
        """The children that start the latest attempt's server."""

    def between_blocks(self, run: Run) -> list[Object]:
        """The children that outlast a block. Leaving the others out stops its server."""
        return []

    @abstractmethod
    def samples(self, run: Run) -> list[Object]:
        """A child of every shape that the experiment will need, for a dry run."""

    def holder(self, run: Run) -> Object | None:
        """The pod whose existence keeps the device. With another one, the device may be another too."""
        return None

    def claimed(self, run: Run) -> list[Device] | None:
        """The devices that Kubernetes says the server has, if it says. None means that it is too early to tell."""
        return []
