"""The experiment, run, schedule or search that a command is about: finding it by name, and reading its result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from parity_operator.kubectl.cluster import Cluster, Forbidden, NotFound, NotServed
from parity_operator.kubectl.progress import note
from parity_operator.resources.kinds import (
    CONFIG_MAP,
    EXPERIMENT,
    OWNER_LABEL,
    RUN,
    SCHEDULE,
    SEARCH,
    SHORT_NAMES,
    Kind,
    Object,
    name_of,
)
from parity_operator.resources.status import BundleLocation, ExperimentStatus, RunStatus, ScheduleStatus, SearchStatus
from parity_runner.base.document import Document
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.wording import listed
from parity_runner.formats.jobs import Digest, JobResult
from parity_runner.loader.explain import dotted
from parity_runner.model.verdict import Exit, Verdict, exit_status
from parity_runner.spec.copying import COPIED_SERVER
from parity_runner.spec.experiment import GROUP

NOUNS = {EXPERIMENT: "experiment", RUN: "run", SCHEDULE: "schedule", SEARCH: "search"}
SUBMITTED_LABEL = f"{GROUP}/submitted-as"
"""The name that an experiment has in its file."""

_FINAL_PHASES = ("Completed", "Errored")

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
        return self.resource.get("status") not in (None, {}, {"observedGeneration": -1})

    @property
    def status(self) -> ExperimentStatus | RunStatus | SearchStatus:
        if self.kind is SEARCH:
            return self._parsed(SearchStatus)
        return self._parsed(RunStatus) if self.kind is RUN else self._parsed(ExperimentStatus)

    @property
    def schedule_status(self) -> ScheduleStatus:
        return self._parsed(ScheduleStatus)

    @property
    def is_finished(self) -> bool:
        status = self.status
        return status.phase in _FINAL_PHASES or status.finished_at is not None

    @property
    def evidence(self) -> BundleLocation | None:
        """Its bundle or its roll-up, once that is sealed."""
        status = self.status
        bundle = status.rollup if isinstance(status, RunStatus) else status.bundle
        return bundle if bundle and bundle.manifest_sha256 else None

    @property
    def exit_status(self) -> Exit:
        """A Pass counts only if it is complete and has sealed evidence."""
        status = self.status
        if isinstance(status, SearchStatus):
            if not (self.evidence and status.phase == "Completed"):
                return Exit.COULD_NOT_RUN
            return Exit.PASS if status.proven else Exit.INCONCLUSIVE
        if not self.is_finished or status.verdict not in list(Verdict):
            return Exit.COULD_NOT_RUN
        if status.verdict == "Pass" and not self.evidence:
            return Exit.COULD_NOT_RUN
        return exit_status(Verdict(status.verdict), ended_early=status.phase != "Completed")

    @property
    def headline(self) -> str:
        status = self.status
        if not self.is_finished:
            return " ".join(filter(None, [status.phase, status.progress]))
        if isinstance(status, SearchStatus):
            answered = {
                Exit.PASS: f"Answered ({', '.join(status.answer or ()) or 'no change'})",
                Exit.INCONCLUSIVE: "No answer",
            }
            return answered.get(self.exit_status, status.phase)
        verdict = f"{status.verdict} ({', '.join(status.reasons)})" if status.reasons else status.verdict
        if self.exit_status is not Exit.COULD_NOT_RUN:
            return str(verdict)
        if status.verdict in (None, "Pass"):
            return f"{status.phase}, with no evidence for a verdict"
        return f"{status.phase}, {verdict}"

    def document(self) -> Object:
        """For --json. The spec and its copy are left out, since they may spell out a server's key."""
        metadata = self.resource["metadata"]
        named = {"kind": self.kind.name, "namespace": metadata["namespace"], "name": self.name, "uid": self.uid}
        status = self.resource["status"] if self.is_picked_up else {}
        return named | {"createdAt": self.created, "status": {k: v for k, v in status.items() if k != COPIED_SERVER}}

    def _parsed(self, model: type[_Model]) -> _Model:
        try:
            return model.model_validate(self.resource.get("status") or {})
        except ValidationError as error:
            field = dotted(("status", *error.errors()[0]["loc"]))
            raise CouldNotRun(
                f"{self.title}: this release cannot read its {field}; install the operator's release of fleet-parity"
            ) from None


def plural_noun(kind: Kind) -> str:
    return kind.plural.removeprefix("parity")


def split(reference: str, kinds: Sequence[Kind]) -> tuple[Sequence[Kind], str]:
    """`NAME` may be of any of the kinds. `KIND/NAME` takes the words that kubectl takes and prints, too."""
    word, slash, name = reference.rpartition("/")
    if not slash:
        return kinds, name
    for kind in kinds:
        spellings = (NOUNS[kind], plural_noun(kind), SHORT_NAMES[kind], kind.name.lower(), kind.plural)
        if word.lower().removesuffix(f".{GROUP}") in spellings:
            return [kind], name
    choices = listed((f"{NOUNS[kind]}/{name}" for kind in kinds), last="or")
    raise BadInput(f'{reference}: "{word}" is not a kind that this command takes; write {choices}')


def find(cluster: Cluster, reference: str, kinds: Sequence[Kind] = (SCHEDULE, RUN, SEARCH, EXPERIMENT)) -> Subject:
    kinds, name = split(reference, kinds)
    found: list[Subject] = []
    hidden: list[CouldNotRun] = []
    for kind in kinds:
        try:
            if resource := cluster.get(kind, name):
                found.append(Subject(kind, resource))
        except (Forbidden, NotServed) as error:
            hidden.append(error)
    if len(found) > 1:
        choices = listed((f"{NOUNS[each.kind]}/{name}" for each in found), last="or")
        raise BadInput(f'"{name}" is the name of more than one thing; write {choices}')
    if found:
        return found[0]
    if len(hidden) == len(kinds):
        raise hidden[-1]
    nouns = listed((NOUNS[kind] for kind in kinds), last="or")
    among = " among those that you may read" if any(isinstance(each, Forbidden) for each in hidden) else ""
    raise NotFound(f'no {nouns} "{name}" in the namespace {cluster.namespace}{among}; {_advice(cluster, name, kinds)}')


def latest_run(schedule: Subject) -> str:
    if name := schedule.schedule_status.last_run:
        return name
    raise BadInput(f"{schedule.title}: has no finished run; start one with `kubectl parity trigger {schedule.name}`")


def _advice(cluster: Cluster, name: str, kinds: Sequence[Kind]) -> str:
    """A submission is suggested and never assumed: the latest may belong to someone else's CI job."""
    with suppress(CouldNotRun, BadInput):
        if EXPERIMENT in kinds and (submitted := cluster.items(EXPERIMENT, f"{SUBMITTED_LABEL}={name}")):
            latest = max((Subject(EXPERIMENT, each) for each in submitted), key=lambda each: each.created)
            return f"submit gives each a name of its own, and the latest is {latest.name}"
    return f"check -n and --context, or list them with `kubectl parity status {cluster.flags}`"


def read_digest(cluster: Cluster, subject: Subject) -> Digest | None:
    """It only adds detail. The verdict comes from the status, so a missing digest is not an error."""
    if subject.kind is not EXPERIMENT or not (bundle := subject.evidence):
        return None
    try:
        config_maps = cluster.items(CONFIG_MAP, f"{OWNER_LABEL}={subject.uid}")
    except CouldNotRun as error:
        note(f"warning: the cells are left out: {error}")
        return None
    for config_map in config_maps:
        with suppress(ValidationError):
            digest = JobResult.model_validate_json((config_map.get("data") or {}).get("seal", "")).digest
            if digest and digest.manifest_sha256 == bundle.manifest_sha256:
                return digest
    return None
