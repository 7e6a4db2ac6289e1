"""Waits for a resource, and turns its verdict into an exit status and a JUnit file.

It polls, so a restart of the API server loses nothing.
"""

import json
import math
import re
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from parity_operator.kubectl.cluster import Cluster, Unreachable
from parity_operator.kubectl.junit import error_cases, result_cases, write_junit
from parity_operator.kubectl.pages import Page
from parity_operator.kubectl.progress import LiveLine, note
from parity_operator.kubectl.subjects import Subject, read_digest
from parity_operator.resources.kinds import is_being_deleted
from parity_operator.resources.status import UNFINISHED_STATES, RunStatus
from parity_runner.base.errors import BadInput, CouldNotRun, ParityError
from parity_runner.base.program import for_the_user
from parity_runner.model.fields import DURATION_PATTERN, PATTERN_ADVICE, seconds

_OUTAGE_SECONDS = 600.0
_REFUSAL_SECONDS = 60.0
"""An API server that is starting refuses permissions and kinds that it has not loaded yet."""
_MIN_PAUSE, _MAX_PAUSE = 0.2, 3.0


class GaveUpWaiting(CouldNotRun):
    """The command stopped waiting for something that is still there."""


@dataclass(frozen=True)
class WaitLimits:
    timeout: str | None
    pickup: str

    @classmethod
    def of(cls, arguments: Namespace) -> Self:
        for flag, text in (("--timeout", arguments.timeout), ("--pickup-timeout", arguments.pickup_timeout)):
            if text is not None and not (re.fullmatch(DURATION_PATTERN, text) and seconds(text)):
                raise BadInput(f'{flag} "{text}": is not a duration above zero; {PATTERN_ADVICE[DURATION_PATTERN]}')
        return cls(arguments.timeout, arguments.pickup_timeout)


def follow(
    cluster: Cluster,
    subject: Subject,
    limits: WaitLimits,
    is_picked_up: Callable[[Subject], bool],
    say: Callable[[str], None],
) -> Iterator[Subject]:
    """Yields its latest state after each poll. It ends only by raising."""
    began = time.monotonic()
    deadline = began + (seconds(limits.timeout) if limits.timeout else math.inf)
    trouble: CouldNotRun | None = None
    failing_since = seen_since = began
    while True:
        if trouble is None:
            yield subject
            if not is_picked_up(subject) and time.monotonic() - seen_since > seconds(limits.pickup):
                raise GaveUpWaiting(
                    f"{subject.title}: no operator picked it up within {limits.pickup}; "
                    f"find out why with `kubectl parity doctor {cluster.flags}`"
                )
        if (now := time.monotonic()) >= deadline:
            raise GaveUpWaiting(f"{subject.title}: no result within {limits.timeout}; {trouble or 'raise --timeout'}")
        time.sleep(min(_MIN_PAUSE + (now - began) / 50, _MAX_PAUSE, deadline - now))
        try:
            resource = cluster.get(subject.kind, subject.name, retry=False)
        except CouldNotRun as error:
            if type(error) is not type(trouble):
                failing_since = time.monotonic()
                say(f"trying again: {error}")
            trouble = error
            retry_timeout = _OUTAGE_SECONDS if isinstance(error, Unreachable) else _REFUSAL_SECONDS
            if time.monotonic() - failing_since > retry_timeout:
                raise GaveUpWaiting(f"{subject.title}: can no longer be followed: {error}") from None
            continue
        if trouble:
            say("the cluster is reachable again")
            # The operator could not work meanwhile either.
            trouble, seen_since = None, time.monotonic()
        if resource is None or resource["metadata"]["uid"] != subject.uid or is_being_deleted(resource):
            raise CouldNotRun(f"{subject.title}: was deleted before it had a result; find out by whom, and try again")
        subject = Subject(subject.kind, resource)


def waits(arguments: Namespace) -> bool:
    return bool(arguments.wait) or arguments.junit is not None or arguments.timeout is not None


@contextmanager
def junit_on_error(path: str | None) -> Iterator[None]:
    """The file holds an error from the start, so not even SIGKILL leaves an earlier job's Pass in it."""
    if path is None:
        yield
        return
    write_junit(path, error_cases("the command was ended before there was a verdict"))
    try:
        yield
    except ParityError as error:
        write_junit(path, error_cases(for_the_user(str(error))))
        raise


def finish_command(cluster: Cluster, created: Subject, limits: WaitLimits, arguments: Namespace) -> int:
    note(f"Created the {created.title} in the namespace {cluster.namespace}")
    if not waits(arguments):
        note(f"See its progress with `kubectl parity status {created.name} {cluster.flags}`")
        print(json.dumps(created.document(), indent=2) if arguments.json else created.name)
        return 0
    left = f"it is still there; to end it, run `kubectl delete {created.kind.plural} {created.name} {cluster.flags}`"
    try:
        subject = _finished(cluster, created, limits)
    except KeyboardInterrupt:
        raise CouldNotRun(f"interrupted before the {created.title} had a result\n{left}") from None
    except GaveUpWaiting as error:
        raise CouldNotRun(f"{error}\n{left}") from None
    digest = read_digest(cluster, subject)
    if arguments.json:
        print(json.dumps(subject.document() | {"exitStatus": subject.exit_status}, indent=2))
    else:
        Page(cluster.flags).result(subject, digest)
    if arguments.junit is not None:
        try:
            write_junit(arguments.junit, result_cases(subject, digest))
        except BadInput as error:
            # The path could be written when the command began.
            raise CouldNotRun(str(error)) from None
    return subject.exit_status


def _finished(cluster: Cluster, created: Subject, limits: WaitLimits) -> Subject:
    told: set[str] = set()
    with LiveLine() as line:
        states = follow(cluster, created, limits, lambda each: each.is_picked_up, line.say)
        while not (subject := next(states)).is_finished:
            status = subject.status
            for target in status.targets if isinstance(status, RunStatus) else ():
                news = f"{target.place}: {target.state}"
                if news not in told and target.state not in UNFINISHED_STATES:
                    told.add(news)
                    line.say(news)
            line.show(f"{subject.headline}: {status.message}" if subject.is_picked_up else "Waiting for the operator")
    return subject
