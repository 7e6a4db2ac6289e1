"""Finds what a name on the command line stands for."""

from collections.abc import Sequence
from contextlib import suppress

from parity_operator.kubectl.cluster import Cluster, Forbidden, Missing, NotServed
from parity_operator.kubectl.subjects import NOUNS, Subject
from parity_operator.resources.kinds import EXPERIMENT, RUN, SCHEDULE, SHORT_NAMES, Kind
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.wording import listed
from parity_runner.spec.experiment import GROUP

SUBMITTED_LABEL = f"{GROUP}/submitted-as"
"""The name that an experiment has in its file."""


def split(reference: str, kinds: Sequence[Kind]) -> tuple[Sequence[Kind], str]:
    """`NAME` may be of any of the kinds. `KIND/NAME` takes the words that kubectl takes and prints, too."""
    word, slash, name = reference.rpartition("/")
    if not slash:
        return kinds, name
    for kind in kinds:
        spellings = (NOUNS[kind], f"{NOUNS[kind]}s", SHORT_NAMES[kind], kind.name.lower(), kind.plural)
        if word.lower().removesuffix(f".{GROUP}") in spellings:
            return [kind], name
    choices = listed((f"{NOUNS[kind]}/{name}" for kind in kinds), last="or")
    raise BadInput(f'{reference}: "{word}" is no kind that this command takes; write {choices}')


def find(cluster: Cluster, reference: str, kinds: Sequence[Kind] = (SCHEDULE, RUN, EXPERIMENT)) -> Subject:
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
    raise Missing(f'no {nouns} "{name}" in the namespace {cluster.namespace}{among}; {_advice(cluster, name, kinds)}')


def latest_run(schedule: Subject) -> str:
    if name := schedule.schedule_status.last_run:
        return name
    raise BadInput(f"{schedule.title}: has no finished run; start one with `kubectl parity trigger {schedule.name}`")


def _advice(cluster: Cluster, name: str, kinds: Sequence[Kind]) -> str:
    """A submission is suggested and never assumed: the latest may be that of somebody else's job."""
    with suppress(CouldNotRun, BadInput):
        if EXPERIMENT in kinds and (submitted := cluster.items(EXPERIMENT, f"{SUBMITTED_LABEL}={name}")):
            latest = max((Subject(EXPERIMENT, each) for each in submitted), key=lambda each: each.created)
            return f"submit gives each a name of its own, and the latest is {latest.name}"
    return f"check -n and --context, or list them with `kubectl parity status {cluster.flags}`"
