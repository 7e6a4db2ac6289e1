"""Which children an experiment's status calls for, and what must be created, changed or deleted to get there."""

from collections.abc import Iterator

from parity_operator.decision.actions import Action, Annotate, Create, deletions, key_of, unwanted
from parity_operator.decision.jobs import Unfinished, state_of
from parity_operator.decision.manifests import mailbox, runner_rights
from parity_operator.decision.observed import job_of
from parity_operator.experiments.allocations import allocation_of
from parity_operator.experiments.manifests.jobs import job_name, runner_job
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import JOB, POD, Object
from parity_runner.formats.jobs import SETTING_ANNOTATION, TURN_ANNOTATION, BlockPlacement, JobResult, Task


def wanted(run: Run) -> list[Object]:
    allocation = allocation_of(run)
    match run.status.step:
        case "Opening":
            return [mailbox(run), runner_job(run, "open")]
        case "Starting":
            # The runner starts beside the server, so that the device does not wait for it.
            early = [mailbox(run), runner_job(run, "measure", allocation.turn(run))] if run.status.node_taken_at else []
            return [*allocation.serving(run), *early]
        case "Measuring":
            return [_cue(run), *allocation.serving(run), runner_job(run, "measure", allocation.turn(run))]
        case "Stopping":
            return allocation.between_blocks(run)
        case "Sealing":
            return [mailbox(run), runner_job(run, "seal")]
    return []


def _cue(run: Run) -> Object:
    """The ConfigMap, telling the runner to begin. Until then it neither writes to the store nor asks the server."""
    allocation, labels = allocation_of(run), run.observed.fleet.labels(run.status.node)
    setting = BlockPlacement(
        may_have_moved=run.may_have_moved,
        claimed=allocation.claimed(run) or [],
        node_labels={key: labels[key] for key in run.preset.node_labels if key in labels},
    )
    manifest = mailbox(run)
    manifest["metadata"]["annotations"] = {
        TURN_ANNOTATION: allocation.turn(run).id,
        SETTING_ANNOTATION: setting.model_dump_json(),
    }
    return manifest


def leftovers(run: Run) -> list[Object]:
    """The children that must be gone before the next step."""
    return unwanted(run.observed, wanted(run))


def is_runner(child: Object) -> bool:
    return child["kind"] == JOB.name or job_of(child) is not None


def actions(run: Run) -> Iterator[Action]:
    manifests = wanted(run)
    yield from deletions(unwanted(run.observed, manifests), run.is_lost)
    present = {key_of(each): each for each in reversed(run.observed.children)}
    # A server that vanished under its runner must not come back as if it were the same one.
    measured = (POD.name, allocation_of(run).turn(run).pod) if run.status.step == "Measuring" else None
    for manifest in manifests:
        notes = manifest["metadata"].get("annotations", {})
        if existing := present.get(key_of(manifest)):
            if (turn := notes.get(TURN_ANNOTATION)) and turn != existing.get("turn"):
                yield Annotate(
                    existing, {key: notes[key] for key in notes.keys() & {TURN_ANNOTATION, SETTING_ANNOTATION}}
                )
        elif key_of(manifest) != measured:
            yield _creation(run, manifest)


def _creation(run: Run, manifest: Object) -> Create:
    if manifest["kind"] != JOB.name:
        return Create(manifest)
    allocation, step = allocation_of(run), run.status.step
    rights = runner_rights(run, allocation.turn(run) if step in ("Starting", "Measuring") else None)
    return Create(manifest, tuple(rights), tuple(allocation.samples(run)) if step == "Opening" else ())


def job_state(run: Run, task: Task) -> JobResult | Unfinished:
    return state_of(run, job_name(run, task), run.spec.timeouts.scheduling)
