"""Which children an experiment's status calls for, and what must be created, changed or deleted to get there."""

from collections.abc import Iterator

from parity_operator.actions import Action, Annotate, Create, deletions, key_of, unwanted
from parity_operator.allocations import allocation_of
from parity_operator.kinds import JOB, POD, TURN_ANNOTATION, Object
from parity_operator.manifests.jobs import runner_job
from parity_operator.manifests.runner import mailbox, runner_rights
from parity_operator.run import Run
from parity_runner.pod.protocol import Setting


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


def leftovers(run: Run) -> list[Object]:
    """The children that must be gone before the next step."""
    return unwanted(run.observed, wanted(run))


def actions(run: Run) -> Iterator[Action]:
    manifests = wanted(run)
    yield from deletions(unwanted(run.observed, manifests), run.is_lost)
    present = {key_of(each): each for each in reversed(run.observed.children)}
    # A server that vanished under its runner must not come back as if it were the same one.
    measured = (POD.name, allocation_of(run).turn(run).pod) if run.status.step == "Measuring" else None
    for manifest in manifests:
        turn = manifest["metadata"].get("annotations", {}).get(TURN_ANNOTATION)
        if existing := present.get(key_of(manifest)):
            if turn and turn != existing.get("turn"):
                yield Annotate(existing, {TURN_ANNOTATION: turn})
        elif key_of(manifest) != measured:
            yield _creation(run, manifest)


def _creation(run: Run, manifest: Object) -> Create:
    if manifest["kind"] != JOB.name:
        return Create(manifest)
    allocation, step = allocation_of(run), run.status.step
    rights = runner_rights(run, allocation.turn(run) if step == "Measuring" else None)
    return Create(manifest, tuple(rights), tuple(allocation.samples(run)) if step == "Opening" else ())
