"""What the operator sees of one resource's surroundings at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from parity_operator.decision.fleet import Fleet
from parity_operator.resources.kinds import JOB, POD, Kind, Object, name_of
from parity_runner.formats.jobs import JobResult


@dataclass(frozen=True)
class Refusal:
    """The API server's reason for not creating a child."""

    message: str
    final: bool
    """Whether the child is invalid, so that waiting cannot help."""


@dataclass(frozen=True)
class Observed:
    children: Sequence[Object] = ()
    reports: Mapping[str, JobResult] = field(default_factory=dict)
    """By the name of the Job that wrote each."""
    warnings: Mapping[str, str] = field(default_factory=dict)
    """The latest warning Event of a child, by its uid."""
    refusal: Refusal | None = None
    fleet: Fleet = field(default_factory=Fleet)
    parent: Object | None = None
    """An experiment's run, or a run's schedule."""

    def all(self, kind: Kind) -> list[Object]:
        return [each for each in self.children if each["kind"] == kind.name]

    def child(self, kind: Kind, name: str) -> Object | None:
        return next((each for each in self.children if (each["kind"], name_of(each)) == (kind.name, name)), None)

    def pod_of(self, job: str) -> Object | None:
        return next((each for each in self.children if each["kind"] == POD.name and job_of(each) == job), None)


def job_of(pod: Object) -> str | None:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((owner["name"] for owner in owners if owner["kind"] == JOB.name), None)
