"""What every way of giving blocks their device provides."""

from abc import ABC, abstractmethod

from parity_operator.experiments.state import ExperimentState
from parity_operator.resources.kinds import Object
from parity_runner.devices.device import Device
from parity_runner.formats.jobs import Turn


class Allocation(ABC):
    @abstractmethod
    def turn(self, experiment: ExperimentState) -> Turn:
        """Where the latest attempt's server runs."""

    @abstractmethod
    def serving(self, experiment: ExperimentState) -> list[Object]:
        """The children that start the latest attempt's server."""

    def between_blocks(self, experiment: ExperimentState) -> list[Object]:
        """The children that outlast a block. Leaving the others out stops its server."""
        return []

    @abstractmethod
    def dry_run_samples(self, experiment: ExperimentState) -> list[Object]:
        """A child of every shape that the experiment will need, for a dry run."""

    def holder(self, experiment: ExperimentState) -> Object | None:
        """The pod whose existence keeps the device. With another one, the device may be another too."""
        return None

    def claimed(self, experiment: ExperimentState) -> list[Device] | None:
        """The devices that Kubernetes says the server has, if it says. None means that it is too early to tell."""
        return []
