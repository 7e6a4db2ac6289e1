"""Which children a status calls for, and what must be created or deleted to get there."""

from dataclasses import dataclass

from parity_operator.allocations import allocation_of
from parity_operator.kinds import CONFIG_MAP, JOB, POD, Object, is_leaving, name_of
from parity_operator.manifests.jobs import mailbox, runner_job, runner_rights
from parity_operator.observed import Observed, job_of
from parity_operator.run import Run


@dataclass(frozen=True)
class Create:
    manifest: Object
    apply_first: tuple[Object, ...] = ()
    rehearse_first: tuple[Object, ...] = ()
    """Created as a dry run, so that a bad podTemplate shows before a device is taken."""


@dataclass(frozen=True)
class Delete:
    child: Object


Action = Create | Delete


def wanted(run: Run) -> list[Object]:
    allocation = allocation_of(run)
    match run.status.step:
        case "Opening":
            return [mailbox(run), runner_job(run, "open")]
        case "Starting":
            return allocation.serving(run)
        case "Measuring":
            return [mailbox(run), *allocation.serving(run), runner_job(run, "measure", allocation.turn(run))]
        case "Stopping":
            return allocation.between_blocks(run)
        case "Sealing":
            return [mailbox(run), runner_job(run, "seal")]
    return []


def unwanted(observed: Observed, manifests: list[Object]) -> list[Object]:
    """The ConfigMap stays as long as the experiment: metrics are rebuilt from it."""
    keys = {(manifest["kind"], name_of(manifest)) for manifest in manifests}
    return [
        each
        for each in observed.children
        if each["kind"] != CONFIG_MAP.name and not keys & {(each["kind"], name_of(each)), (JOB.name, job_of(each))}
    ]


def leftovers(run: Run) -> list[Object]:
    """The children that must be gone before the next step."""
    return unwanted(run.observed, wanted(run))


def deletions(children: list[Object]) -> list[Action]:
    return [Delete(each) for each in children if not is_leaving(each) and not job_of(each)]


def actions(run: Run) -> list[Action]:
    manifests = wanted(run)
    present = {(each["kind"], name_of(each)) for each in run.observed.children}
    if run.status.step == "Measuring":
        # A server that vanished under its runner must not come back as if it were the same one.
        present.add((POD.name, allocation_of(run).turn(run).pod))
    missing = [manifest for manifest in manifests if (manifest["kind"], name_of(manifest)) not in present]
    return [*deletions(unwanted(run.observed, manifests)), *(_creation(run, manifest) for manifest in missing)]


def _creation(run: Run, manifest: Object) -> Create:
    if manifest["kind"] != JOB.name:
        return Create(manifest)
    allocation, step = allocation_of(run), run.status.step
    rights = runner_rights(run, allocation.turn(run) if step == "Measuring" else None)
    return Create(manifest, tuple(rights), tuple(allocation.samples(run)) if step == "Opening" else ())
