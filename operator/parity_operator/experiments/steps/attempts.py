"""The steps of one attempt at a block: Queued, Starting, Measuring and Stopping."""

from parity_operator.decision.jobs import Unfinished
from parity_operator.decision.obstacles import how_it_ended, is_over, pod_obstacle
from parity_operator.experiments.allocations import allocation_of
from parity_operator.experiments.children import is_runner, job_state, leftovers
from parity_operator.experiments.manifests.server import server_container, template_of
from parity_operator.experiments.node_queue import is_contended, is_taken, reason_to_wait
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import awaiting_the_end_of, end_early
from parity_operator.resources.kinds import POD, Object, name_of
from parity_operator.resources.status import BlockStatus, PinnedImage, merged_pins
from parity_runner.base.clock import timestamp
from parity_runner.base.wording import counted, listed
from parity_runner.formats.records import FINISHED, AttemptOutcome
from parity_runner.pod.facts import condition, container_status, disruption


def queued(run: Run) -> Run:
    if left := leftovers(run):
        return run.wait(f"Waiting for {listed(sorted(map(name_of, left)))} to go")
    if reason := reason_to_wait(run):
        message = f"Queued for a node: {reason}"
        return run if message == run.status.message else run.notice("Queued", message)
    return begin_attempt(run)


def begin_attempt(run: Run) -> Run:
    block = run.planned[run.finished_blocks]
    attempt = sum(earlier.index == block.index for earlier in run.status.blocks)
    latest = BlockStatus(index=block.index, round=block.round, arm=block.arm, attempt=attempt, series=run.status.series)
    run = run.enter(
        "Starting", blocks=(*run.status.blocks, latest), images=merged_pins(run.status.images, run.observed.parent)
    )
    return run.notice("StartingServer", f"Starting the server of {run.title}")


def back_to_queue(run: Run) -> Run:
    """For an attempt that lost the race for a node. It measured nothing, so it leaves no trace."""
    blocks = run.status.blocks[:-1]
    return run.enter("Queued", blocks=blocks, node_taken_at=None, node=run.status.node if blocks else None)


def starting(run: Run) -> Run:
    allocation = allocation_of(run)
    turn = allocation.turn(run)
    pod, holder = run.observed.child(POD, turn.pod), allocation.holder(run)
    first = holder or pod
    overdue = run.overdue(run.spec.timeouts.scheduling)

    if node := run.status.node or (first and first["spec"].get("nodeName")):
        if is_taken(run, node):
            return back_to_queue(run)
        run = run.update(node=node, node_taken_at=run.status.node_taken_at or timestamp(run.now))
    elif first and _is_kept_out(run, first, overdue):
        return back_to_queue(run)

    if pod:
        if outside := disruption(pod):
            return settle(run, "Interrupted", f"the server's pod {outside}")
        tenure = _tenure(run, holder)
        if is_over(pod) and pod is holder and any(block.tenure == tenure for block in run.status.blocks):
            return settle(run, "Interrupted", f"the pod of an earlier block {how_it_ended(pod)}")
        container = container_status(pod, turn.container)
        # A server that has ended already is measured too: the runner then reads its last words.
        if _has_ended(container) or ("running" in container.get("state", {}) and allocation.claimed(run) is not None):
            # The last block's runner must not overlap this block's timed waves.
            if runners := list(filter(is_runner, leftovers(run))):
                return awaiting_the_end_of(runners, run)
            run = _pin_image(run, container).update_block(tenure=tenure).enter("Measuring")
            return run.notice("Measuring", f"Measuring {run.title} on {run.status.node}")
        if is_over(pod):
            return settle(run, "CouldNotRun", f"the server's pod {how_it_ended(pod)}")
    if (refusal := run.observed.refusal) and refusal.final:
        return settle(run, "CouldNotRun", refusal.message)
    obstacle = pod_obstacle(pod, run.observed) or pod_obstacle(holder, run.observed)
    if overdue:
        cause = obstacle or "its pod is still pending; raise timeouts.scheduling"
        return settle(run, "CouldNotRun", f"the server did not start within {run.spec.timeouts.scheduling}: {cause}")
    return run.wait(f"Starting the server of {run.title}", obstacle)


def _is_kept_out(run: Run, pod: Object, overdue: bool) -> bool:
    """Time spent behind another experiment belongs to the queue, and must not use up timeouts.scheduling."""
    unschedulable = condition(pod, "PodScheduled").get("status") == "False"
    return unschedulable and is_contended(run, everywhere=not overdue)


def _has_ended(container: Object) -> bool:
    return container.get("state", {}).get("terminated", {}).get("reason") in ("Completed", "Error", "OOMKilled")


def _tenure(run: Run, holder: Object | None) -> str:
    """Changes whenever the device was let go: with a new holder, and with each suspension."""
    return "/".join([str(run.metadata["generation"]), *([holder["metadata"]["uid"][:8]] if holder else [])])


def _pin_image(run: Run, container: Object) -> Run:
    """An image that was loaded into the node has no digest to pull by; analysis still compares its ID."""
    image = server_container(template_of(run, run.block.arm))["image"]
    resolved = container.get("imageID", "").rpartition("://")[2]
    if "@" not in resolved or "/import-" in resolved or any(pin.image == image for pin in run.status.images):
        return run
    return run.update(images=(*run.status.images, PinnedImage(image=image, digest=resolved)))


def measuring(run: Run) -> Run:
    state = job_state(run, "measure")
    if isinstance(state, Unfinished):
        doing = f"Measuring {run.title}"
        progress = state.progress or "waiting for the server to be ready"
        return run.wait(doing, state.obstacle) if state.obstacle else run.wait(f"{doing}: {progress}")
    run = run.update(devices=tuple(sorted({*run.status.devices, *state.devices})))
    if state.is_last:
        run = run.update(planned_blocks=run.block.index + 1)
    return settle(run, state.outcome or "Interrupted", state.message)


def stopping(run: Run) -> Run:
    """The servers take turns: a device may serve one process only, and a neighbour would distort timing."""
    if run.finished_blocks == len(run.planned):
        return run.enter("Releasing")
    # A runner that has finished its block sends nothing more, so it may go while the next server starts.
    finished = run.block.outcome in FINISHED
    if left := [each for each in leftovers(run) if not (finished and is_runner(each))]:
        return awaiting_the_end_of(left, run)
    return begin_attempt(run) if run.status.node_taken_at else run.enter("Queued")


def settle(run: Run, outcome: AttemptOutcome, message: str) -> Run:
    run = run.update_block(outcome=outcome, message=message or None)
    match outcome:
        case "Complete":
            return run.enter("Stopping").notice("BlockComplete", f"Measured {run.title}")
        case "Crashed":
            return run.enter("Stopping").notice("ServerCrashed", f"In {run.title}, {message}", warning=True)
        case "CouldNotRun":
            return end_early(run, f"{run.title}: {message}")
    if not (outcome == "DeviceChanged" and _follows_a_suspension(run)):
        if run.status.retries >= run.spec.retries:
            spent = counted(run.spec.retries, "repeated attempt")
            return end_early(run, f"{run.title}: {message}, after {spent}; see spec.retries")
        run = run.update(retries=run.status.retries + 1)
    if outcome == "Interrupted":
        return run.enter("Stopping").notice("Retrying", f"Repeating {run.title}, since {message}", warning=True)
    # Blocks on different devices are never mixed.
    run = run.enter("Stopping", series=run.status.series + 1, devices=())
    return run.notice("StartingOver", f"Starting over, since {message}", warning=True)


def _follows_a_suspension(run: Run) -> bool:
    generations = [block.tenure.partition("/")[0] for block in run.status.blocks if block.tenure]
    return len(set(generations[-2:])) > 1
