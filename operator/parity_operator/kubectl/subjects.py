"""An experiment, a run or a schedule as a command reads it, and the exit status that it stands for."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from parity_operator.resources.kinds import EXPERIMENT, RUN, SCHEDULE, Kind, Object, name_of
from parity_operator.resources.run_status import RunStatus
from parity_operator.resources.schedule_status import ScheduleStatus
from parity_operator.resources.status import Bundle, Status
from parity_runner.base.document import Document
from parity_runner.base.errors import CouldNotRun
from parity_runner.loader.explain import dotted
from parity_runner.model.verdict import Exit, Verdict, exit_status

NOUNS = {EXPERIMENT: "experiment", RUN: "run", SCHEDULE: "schedule"}

_Model = TypeVar("_Model", bound=Document)


@dataclass(frozen=True)
class Subject:
    kind: Kind
    resource: Object

    @property
    def name(self) -> str:
        return name_of(self.resource)

    @property
    def uid(self) -> str:
        return str(self.resource["metadata"]["uid"])

    @property
    def title(self) -> str:
        return f"{NOUNS[self.kind]} {self.name}"

    @property
    def created(self) -> str:
        return str(self.resource["metadata"]["creationTimestamp"])

    @property
    def is_picked_up(self) -> bool:
        return bool(self.resource.get("status"))

    @property
    def status(self) -> Status | RunStatus:
        return self._parsed(RunStatus) if self.kind is RUN else self._parsed(Status)

    @property
    def schedule_status(self) -> ScheduleStatus:
        return self._parsed(ScheduleStatus)

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Completed", "Errored")

    @property
    def evidence(self) -> Bundle | None:
        """Its bundle or its roll-up, once that is sealed."""
        status = self.status
        bundle = status.rollup if isinstance(status, RunStatus) else status.bundle
        return bundle if bundle and bundle.manifest_sha256 else None

    @property
    def exit_status(self) -> Exit:
        """A Pass counts only if it is complete and has sealed evidence."""
        status = self.status
        if not self.is_finished or status.verdict is None or (status.verdict == "Pass" and not self.evidence):
            return Exit.COULD_NOT_RUN
        return exit_status(Verdict(status.verdict), ended_early=status.phase == "Errored")

    @property
    def headline(self) -> str:
        status = self.status
        if not self.is_finished:
            return " ".join(filter(None, [status.phase, status.progress]))
        verdict = f"{status.verdict} ({', '.join(status.reasons)})" if status.reasons else status.verdict
        if self.exit_status is not Exit.COULD_NOT_RUN:
            return str(verdict)
        return f"Errored, {verdict}" if status.verdict == "Inconclusive" else "Errored, with no evidence for a verdict"

    def document(self) -> Object:
        """For --json. The spec is left out, since it may spell out a server's key."""
        metadata = self.resource["metadata"]
        named = {"kind": self.kind.name, "namespace": metadata["namespace"], "name": self.name, "uid": self.uid}
        return named | {"createdAt": self.created, "status": self.resource.get("status") or {}}

    def _parsed(self, model: type[_Model]) -> _Model:
        # The values of step may change between releases, and no command needs it.
        status = {key: value for key, value in (self.resource.get("status") or {}).items() if key != "step"}
        try:
            return model.model_validate(status)
        except ValidationError as error:
            field = dotted(("status", *error.errors()[0]["loc"]))
            raise CouldNotRun(
                f"{self.title}: this release cannot read its {field}; install the operator's release of fleet-parity"
            ) from None
