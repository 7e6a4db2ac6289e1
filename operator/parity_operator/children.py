"""Which children a status calls for, and what must be created, changed or deleted to get there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from parity_operator.allocations import allocation_of
from parity_operator.kinds import CONFIG_MAP, JOB, POD, TURN_ANNOTATION, Object, is_leaving, name_of
from parity_operator.manifests.jobs import mailbox, runner_job, runner_rights
from parity_operator.observed import Observed, job_of
from parity_operator.run import Run
from parity_runner.pod.protocol import Setting


@dataclass(frozen=True)
class Create:
    manifest: Object
    apply_first: tuple[Object, ...] = ()
    rehearse_first: tuple[Object, ...] = ()
    """Created as a dry run, so that a bad podTemplate shows before a device is taken."""


@dataclass(frozen=True)
class Annotate:
    child: Object
    annotations: dict[str, str]


@dataclass(frozen=True)
class Delete:
    child: Object
    force: bool = False
    """For a pod on a lost node, whose kubelet will never confirm that it has stopped."""


Action = Create | Annotate | Delete


def wanted(run: Run) -> list[Object]:
    allocation = allocation_of(run)
    match run.status.step:
        case "Opening":
            return [mailbox(run), runner_job(run, "open")]
        case "Starting":
            return allocation.serving(run)
        case "Measuring":
            return [
                mailbox(run),
                *allocation.serving(run),
                runner_job(run, "measure", allocation.turn(run), _setting(run)),
            ]
        case "Stopping":
            return allocation.between_blocks(run)
        case "Sealing":
            return [mailbox(run), runner_job(run, "seal")]
    return []


def _setting(run: Run) -> Setting:
    labels = run.observed.fleet.labels(run.status.node)
    return Setting(
        series=run.status.series,
        may_have_moved=run.may_have_moved,
        claimed=allocation_of(run).claimed(run) or [],
        node_labels={key: labels[key] for key in run.preset.node_labels if key in labels},
    )


def _key(resource: Object) -> tuple[str, str]:
    return resource["kind"], name_of(resource)


def unwanted(observed: Observed, manifests: list[Object]) -> list[Object]:
    """The ConfigMap stays as long as the experiment: metrics are rebuilt from it."""
    keys = set(map(_key, manifests))
    return [
        each
        for each in observed.children
        if each["kind"] != CONFIG_MAP.name and not keys & {_key(each), (JOB.name, job_of(each))}
    ]


def leftovers(run: Run) -> list[Object]:
    """The children that must be gone before the next step."""
    return unwanted(run.observed, wanted(run))


def deletions(children: list[Object], is_lost: Callable[[str | None], bool]) -> Iterator[Action]:
    for each in children:
        if each["kind"] == POD.name and is_lost(each["spec"].get("nodeName")):
            yield Delete(each, force=True)
        elif not is_leaving(each) and not job_of(each):
            yield Delete(each)


def actions(run: Run) -> Iterator[Action]:
    manifests = wanted(run)
    yield from deletions(unwanted(run.observed, manifests), run.is_lost)
    present = {_key(each): each for each in reversed(run.observed.children)}
    # A server that vanished under its runner must not come back as if it were the same one.
    measured = (POD.name, allocation_of(run).turn(run).pod) if run.status.step == "Measuring" else None
    for manifest in manifests:
        turn = manifest["metadata"].get("annotations", {}).get(TURN_ANNOTATION)
        if existing := present.get(_key(manifest)):
            if turn and turn != existing.get("turn"):
                yield Annotate(existing, {TURN_ANNOTATION: turn})
        elif _key(manifest) != measured:
            yield _creation(run, manifest)


def _creation(run: Run, manifest: Object) -> Create:
    if manifest["kind"] != JOB.name:
        return Create(manifest)
    allocation, step = allocation_of(run), run.status.step
    rights = runner_rights(run, allocation.turn(run) if step == "Measuring" else None)
    return Create(manifest, tuple(rights), tuple(allocation.samples(run)) if step == "Opening" else ())
