"""`kubectl parity accept`: asks the operator to make a run the baseline, and waits for its answer."""

import json
import re
from argparse import Namespace

from parity_operator.kube.api import MERGE_PATCH
from parity_operator.kubectl.cluster import STRICT, Cluster, NotFound
from parity_operator.kubectl.progress import LiveLine, note, one_line
from parity_operator.kubectl.subjects import Subject, find, latest_run, split
from parity_operator.kubectl.waiting import GaveUpWaiting, WaitLimits, follow
from parity_operator.resources.kinds import RUN, SCHEDULE, name_of
from parity_operator.resources.status import Acceptance
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.wording import listed
from parity_runner.model.verdict import Exit


def command(arguments: Namespace) -> int:
    limits = WaitLimits.of(arguments)
    with Cluster(arguments) as cluster:
        schedule, run = _choose(cluster, arguments.name, arguments.schedule)
        if schedule.resource["spec"].get("acceptedRun") == run:
            # The operator acts only on a change of the spec.
            _ask(cluster, schedule, None)
        asked = _ask(cluster, schedule, run)
        pending = f"the request is still pending; see `kubectl parity status {schedule.name} {cluster.flags}`"
        try:
            answer = _answer(cluster, asked, run, limits)
        except KeyboardInterrupt:
            raise CouldNotRun(f"interrupted; {pending}") from None
        except GaveUpWaiting as error:
            raise CouldNotRun(f"{error}\n{pending}") from None
    if arguments.json:
        print(json.dumps({"schedule": schedule.name} | answer.plain(), indent=2))
    else:
        print(one_line(f"{answer.state}: {answer.message}"))
    return Exit.PASS if answer.state == "Accepted" else Exit.FAIL


def _choose(cluster: Cluster, reference: str, named_schedule: str | None) -> tuple[Subject, str]:
    kinds, name = split(reference, (RUN, SCHEDULE))
    try:
        subject = find(cluster, reference, kinds)
    except NotFound:
        if RUN not in kinds or not (owner := named_schedule or _schedule_by_prefix(cluster, name)):
            raise
        schedule = find(cluster, owner, [SCHEDULE])
        note(f"The cluster has no run {name}, so the operator will look for it in the store of {schedule.name}")
        return schedule, name
    owner = subject.name if subject.kind is SCHEDULE else subject.resource["spec"]["schedule"]
    if named_schedule not in (None, owner):
        raise BadInput(f"{subject.title}: belongs to the schedule {owner}, not {named_schedule}; leave out --schedule")
    if subject.kind is SCHEDULE:
        run = latest_run(subject)
        note(f"The latest finished run of {owner} is {run}, with the verdict {subject.schedule_status.last_verdict}")
        return subject, run
    if not subject.is_finished:
        raise BadInput(f"{subject.title}: has not finished ({subject.headline}); accept it once it has")
    return find(cluster, owner, [SCHEDULE]), name


def _schedule_by_prefix(cluster: Cluster, run: str) -> str | None:
    owners = [name for each in cluster.items(SCHEDULE) if run.startswith(f"{(name := name_of(each))}-")]
    likely = [name for name in owners if re.fullmatch(r"-(\d+|manual-\w+)", run.removeprefix(name))] or owners
    if len(likely) > 1:
        raise BadInput(f"run {run}: could belong to {listed(likely, last='or')}; say which with --schedule")
    return next(iter(likely), None)


def _ask(cluster: Cluster, schedule: Subject, run: str | None) -> Subject:
    patch = {"metadata": {"uid": schedule.uid}, "spec": {"acceptedRun": run}}
    return Subject(
        SCHEDULE, cluster.call("PATCH", SCHEDULE.path(cluster.namespace, schedule.name), patch, STRICT, MERGE_PATCH)
    )


def _answer(cluster: Cluster, asked: Subject, run: str, limits: WaitLimits) -> Acceptance:
    generation = asked.resource["metadata"]["generation"]

    def is_seen(schedule: Subject) -> bool:
        return bool((schedule.schedule_status.observed_generation or 0) >= generation)

    def own(schedule: Subject) -> Acceptance | None:
        """The operator may first see the request in a later generation, and never in an earlier one."""
        found = schedule.schedule_status.acceptance
        return found if found and found.run == run and found.generation >= generation else None

    with LiveLine() as line:
        states = follow(cluster, asked, limits, is_seen, line.say)
        while not (answer := own(schedule := next(states))) or answer.state not in ("Accepted", "Refused"):
            if schedule.resource["spec"].get("acceptedRun") != run:
                raise CouldNotRun(
                    f"{schedule.title}: someone changed spec.acceptedRun before the answer came; "
                    f"see its baseline with `kubectl parity status {schedule.name} {cluster.flags}`"
                )
            status = schedule.schedule_status
            if is_seen(schedule) and any((each.type, each.status) == ("Ready", "False") for each in status.conditions):
                raise GaveUpWaiting(
                    f"{schedule.title}: is not Ready, so it accepts nothing; fix its spec: {status.message}"
                )
            line.show((answer.message or "Storing the baseline") if answer else "Waiting for the operator")
    return answer
