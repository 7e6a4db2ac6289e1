"""Waiting for an attempt's server to have a node, a device and a running container."""

from parity_operator.decision.obstacles import how_it_ended, is_over, pod_obstacle
from parity_operator.experiments.allocations import allocation_of
from parity_operator.experiments.children import is_runner, leftovers
from parity_operator.experiments.manifests.server import server_container, template_of
from parity_operator.experiments.node_queue import is_contended, is_taken
from parity_operator.experiments.state import Run
from parity_operator.experiments.steps.ending import awaiting_the_end_of
from parity_operator.experiments.steps.queued import back_to_queue
from parity_operator.experiments.steps.settling import settle
from parity_operator.resources.kinds import POD, Object
from parity_operator.resources.status import PinnedImage
from parity_runner.base.clock import timestamp
from parity_runner.pod.facts import condition, container_status, disruption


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
