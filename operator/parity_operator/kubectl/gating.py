"""What `submit` and `trigger` share: waiting for a verdict, and making it an exit status and a JUnit file."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from parity_operator.kubectl.cluster import Cluster
from parity_operator.kubectl.digests import read_digest
from parity_operator.kubectl.following import Abandoned, Limits, follow
from parity_operator.kubectl.junit import error_cases, result_cases, write_junit
from parity_operator.kubectl.pages import Page
from parity_operator.kubectl.progress import LiveLine, note
from parity_operator.kubectl.subjects import Subject
from parity_operator.resources.run_status import UNSETTLED, RunStatus
from parity_runner.base.errors import CouldNotRun, ParityError


def waits(arguments: Namespace) -> bool:
    return bool(arguments.wait) or arguments.junit is not None or arguments.timeout is not None


@contextmanager
def junit_on_error(path: str | None) -> Iterator[None]:
    """The file is red from the start, so not even SIGKILL leaves an earlier job's Pass in it."""
    if path is None:
        yield
        return
    write_junit(path, error_cases("the command was ended before there was a verdict"))
    try:
        yield
    except ParityError as error:
        write_junit(path, error_cases(str(error)))
        raise


def conclude(cluster: Cluster, created: Subject, limits: Limits, arguments: Namespace) -> int:
    note(f"Created the {created.title} in the namespace {cluster.namespace}")
    if not waits(arguments):
        note(f"See how it stands with `kubectl parity status {created.name} {cluster.flags}`")
        print(json.dumps(created.document(), indent=2) if arguments.json else created.name)
        return 0
    left = f"it is still there; to end it, run `kubectl delete {created.kind.plural} {created.name} {cluster.flags}`"
    try:
        subject = _finished(cluster, created, limits)
    except KeyboardInterrupt:
        raise CouldNotRun(f"interrupted before the {created.title} had a result\n{left}") from None
    except Abandoned as error:
        raise CouldNotRun(f"{error}\n{left}") from None
    digest = read_digest(cluster, subject)
    if arguments.json:
        print(json.dumps(subject.document() | {"exitStatus": subject.exit_status}, indent=2))
    else:
        Page(cluster.flags).result(subject, digest)
    if arguments.junit is not None:
        write_junit(arguments.junit, result_cases(subject, digest))
    return subject.exit_status


def _finished(cluster: Cluster, created: Subject, limits: Limits) -> Subject:
    told: set[str] = set()
    with LiveLine() as line:
        states = follow(cluster, created, limits, lambda each: each.is_picked_up, line.say)
        while not (subject := next(states)).is_finished:
            status = subject.status
            for target in status.targets if isinstance(status, RunStatus) else ():
                news = f"{target.place}: {target.state}"
                if news not in told and target.state not in UNSETTLED:
                    told.add(news)
                    line.say(news)
            line.show(f"{subject.headline}: {status.message}" if subject.is_picked_up else "Waiting for the operator")
    return subject
