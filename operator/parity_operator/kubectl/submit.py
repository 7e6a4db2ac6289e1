"""`kubectl parity submit`. Each experiment gets a name and ConfigMaps of its own, so jobs that share a file
can neither see each other's verdicts nor change each other's prompts."""

import json
import secrets
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

from parity_operator.kubectl.cluster import STRICT, Cluster, Conflict, checked_name
from parity_operator.kubectl.progress import note
from parity_operator.kubectl.subjects import SUBMITTED_LABEL, Subject
from parity_operator.kubectl.submission import Submission, read_submission
from parity_operator.kubectl.waiting import WaitLimits, finish_command, junit_on_error, waits
from parity_operator.resources.kinds import (
    CONFIG_MAP,
    EXPERIMENT,
    RUN_LABEL,
    SCHEDULE,
    SCHEDULE_LABEL,
    Kind,
    Object,
    name_of,
    owner_reference,
)
from parity_runner.base.errors import BadInput, ParityError
from parity_runner.spec.search import MAX_SEARCH_NAME_LENGTH

_MAX_NAME_LENGTH = 63
_MIN_TTL = 900
"""Longer than the outage that a wait survives, so that the verdict is still there afterwards."""
_REFERENCES = ("configMap", "configMapRef", "configMapKeyRef")
_MAX_CONFLICTS = 5


def command(arguments: Namespace) -> int:
    with junit_on_error(arguments.junit):
        limits = WaitLimits.of(arguments)
        submission = read_submission(arguments.file, arguments.image)
        for warning in submission.warnings:
            note(f"warning: {warning}")
        if submission.kind is SCHEDULE and waits(arguments):
            raise BadInput(
                f"{arguments.file}: is a schedule, which has no verdict to wait for, so nothing was applied; submit "
                f"it without waiting, and then run `kubectl parity trigger {name_of(submission.body)} --wait`"
            )
        if submission.namespace and arguments.namespace not in (None, "", submission.namespace):
            raise BadInput(
                f"{arguments.file}: names the namespace {submission.namespace}, and -n {arguments.namespace}; keep one"
            )
        with Cluster(arguments) as cluster:
            cluster.namespace = checked_name(submission.namespace or cluster.namespace, "namespace")
            for arm, image in submission.images.items() if arguments.image else ():
                note(f"The arm {arm} runs {image}")
            if submission.kind is SCHEDULE:
                return _apply_schedule(cluster, submission, as_json=arguments.json)
            created = _create(cluster, submission, is_followed=waits(arguments))
            return finish_command(cluster, created, limits, arguments)


def _create(cluster: Cluster, submission: Submission, *, is_followed: bool) -> Subject:
    """An experiment or a search, under a name of its own."""
    kind, suffix, body = submission.kind, secrets.token_hex(3), deepcopy(submission.body)
    metadata, spec = body["metadata"], body["spec"]
    # A copy of a run's experiment does not belong to that run.
    labels = {key: value for key, value in metadata["labels"].items() if key not in (RUN_LABEL, SCHEDULE_LABEL)}
    metadata |= {"name": _suffixed(kind, name_of(body), suffix), "labels": labels | {SUBMITTED_LABEL: name_of(body)}}
    if is_followed and spec.get("ttlSecondsAfterFinished", _MIN_TTL) < _MIN_TTL:
        note(f"warning: ttlSecondsAfterFinished is raised to {_MIN_TTL}, so that the verdict can be read")
        spec["ttlSecondsAfterFinished"] = _MIN_TTL

    given = {name_of(each): each for each in submission.config_maps}
    copies: dict[str, Object] = {}
    for reference in _references(spec):
        if (name := reference["name"]) in given:
            reference["name"] = f"{name}-{suffix}"
            own = given[name]["metadata"] | {"name": reference["name"]}
            copies[name] = given[name] | {"metadata": own, "immutable": True}
    # They need their owner's uid, so they come after it. A dry run finds refusals first.
    for copy in copies.values():
        cluster.call("POST", CONFIG_MAP.path(cluster.namespace), copy, STRICT | {"dryRun": "All"})
    for name in given.keys() - copies.keys():
        _apply(cluster, CONFIG_MAP, given[name])

    created = cluster.create(kind, body)
    try:
        for copy in copies.values():
            copy["metadata"]["ownerReferences"] = [owner_reference(kind, created["metadata"])]
            cluster.create(CONFIG_MAP, copy)
    except (ParityError, KeyboardInterrupt):
        with suppress(ParityError):
            cluster.call("DELETE", kind.path(cluster.namespace, name_of(created)), retry=False)
        raise
    return Subject(kind, created)


def _suffixed(kind: Kind, name: str, suffix: str) -> str:
    longest = _MAX_NAME_LENGTH if kind is EXPERIMENT else MAX_SEARCH_NAME_LENGTH
    return f"{name[: longest - len(suffix) - 1].rstrip('.-')}-{suffix}"


def _references(value: object) -> Iterator[Object]:
    """Wherever a workload, a variable or a volume names a ConfigMap."""
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _REFERENCES and isinstance(item, dict) and isinstance(item.get("name"), str):
                yield item
            else:
                yield from _references(item)


def _apply_schedule(cluster: Cluster, submission: Submission, *, as_json: bool) -> int:
    # A schedule that would be refused must not change the prompts of the one that is there.
    _apply(cluster, SCHEDULE, submission.body, dry=True)
    for each in submission.config_maps:
        _apply(cluster, CONFIG_MAP, each)
    schedule = Subject(SCHEDULE, _apply(cluster, SCHEDULE, submission.body))
    note(f"Applied the {schedule.title} in the namespace {cluster.namespace}")
    note(f"Run it now with `kubectl parity trigger {schedule.name} --wait {cluster.flags}`")
    print(json.dumps(schedule.document(), indent=2) if as_json else schedule.name)
    return 0


def _apply(cluster: Cluster, kind: Kind, body: Object, *, dry: bool = False) -> Object:
    """Replaces the content. A merge would keep a tolerance that the file no longer has, if another tool had set it."""
    query = STRICT | ({"dryRun": "All"} if dry else {})

    def write() -> Object:
        if (found := cluster.get(kind, name_of(body))) is None:
            return cluster.call("POST", kind.path(cluster.namespace), body, query)
        marks = {key: found["metadata"].get(key, {}) | body["metadata"][key] for key in ("labels", "annotations")}
        replacement = body | {"metadata": found["metadata"] | marks}
        if kind is SCHEDULE:
            # People set these on the live object.
            kept = {key: found["spec"][key] for key in ("acceptedRun", "suspend") if key in found["spec"]}
            replacement["spec"] = kept | body["spec"]
            if kept.get("suspend") and "suspend" not in body["spec"] and not dry:
                note("warning: the schedule stays suspended; to resume it, set suspend: false")
        return cluster.call("PUT", kind.path(cluster.namespace, name_of(body)), replacement, query)

    for _ in range(_MAX_CONFLICTS):
        with suppress(Conflict):
            return write()
    return write()
