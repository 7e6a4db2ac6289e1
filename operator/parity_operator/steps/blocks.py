"""The steps of one attempt at a block: start its server, measure it, and wait until both are gone."""

from parity_operator.allocations import allocation_of
from parity_operator.children import leftovers
from parity_operator.kinds import POD, Object, name_of
from parity_operator.manifests.server import server_container, template_of
from parity_operator.obstacles import how_it_ended, is_over, pod_obstacle
from parity_operator.run import Run
from parity_operator.status import BlockStatus, PinnedImage
from parity_operator.steps.ending import STOP_LIMIT, end_early
from parity_operator.steps.jobs import Unfinished, job_state
from parity_runner.phrases import counted, listed
from parity_runner.pod.facts import container_status, disruption
from parity_runner.records import Outcome


def _title(run: Run) -> str:
    return f"block {run.block.index} ({run.block.arm})"


def stopping(run: Run) -> Run:
    """The pods take turns: a device may serve one process only, and a neighbour would distort timing."""
    if run.finished_blocks == len(run.planned):
        return run.enter("Releasing")
    if left := leftovers(run):
        if run.overdue(STOP_LIMIT):
            return end_early(run, f"{listed(map(name_of, left))} did not stop within {STOP_LIMIT}")
        return run.wait("Waiting for the previous pods to stop")
    block = run.planned[run.finished_blocks]
    attempt = sum(earlier.index == block.index for earlier in run.status.blocks)
    latest = BlockStatus(index=block.index, round=block.round, arm=block.arm, attempt=attempt)
    run = run.enter("Starting", blocks=(*run.status.blocks, latest))
    return run.notice("StartingServer", f"Starting the server of {_title(run)}")


def starting(run: Run) -> Run:
    turn = allocation_of(run).turn(run)
    pod, refusal = run.observed.child(POD, turn.pod), run.observed.refusal
    if pod:
        run = run.update(node=run.status.node or pod["spec"].get("nodeName"))
        container = container_status(pod, turn.container)
        state = container.get("state", {})
        if outside := disruption(pod):
            return _settle(run, "Interrupted", f"the server's pod {outside}")
        if "running" in state or state.get("terminated", {}).get("reason") in ("Completed", "Error", "OOMKilled"):
            run = _pin_image(run, container).enter("Measuring")
            return run.notice("Measuring", f"Measuring {_title(run)} on {run.status.node}")
        if is_over(pod):
            return _settle(run, "CouldNotRun", f"the server's pod {how_it_ended(pod)}")
    elif refusal and refusal.final:
        return _settle(run, "CouldNotRun", refusal.message)
    obstacle = pod_obstacle(pod, run.observed)
    if run.overdue(limit := run.spec.timeouts.scheduling):
        cause = obstacle or "its pod is still pending; raise timeouts.scheduling"
        return _settle(run, "CouldNotRun", f"the server did not start within {limit}: {cause}")
    return run.wait(f"Starting the server of {_title(run)}", obstacle)


def measuring(run: Run) -> Run:
    state = job_state(run, "measure")
    if isinstance(state, Unfinished):
        progress = state.progress or "waiting for the server to be ready"
        doing = f"Measuring {_title(run)}"
        return run.wait(doing, state.obstacle) if state.obstacle else run.wait(f"{doing}: {progress}")
    run = run.update(devices=tuple(sorted({*run.status.devices, *state.devices})))
    return _settle(run, state.outcome or "Interrupted", state.message)


def _settle(run: Run, outcome: Outcome, message: str) -> Run:
    block = run.block.model_copy(update={"outcome": outcome, "message": message or None})
    run = run.update(blocks=(*run.status.blocks[:-1], block))
    if outcome == "CouldNotRun":
        return end_early(run, f"{_title(run)}: {message}")
    if outcome == "Interrupted":
        if run.status.retries >= run.spec.retries:
            return end_early(run, f"{_title(run)}: {message}, after {counted(run.spec.retries, 'repeated attempt')}")
        run = run.update(retries=run.status.retries + 1)
        return run.enter("Stopping").notice("Retrying", f"Repeating {_title(run)}, since {message}", warning=True)
    if outcome == "Crashed":
        return run.enter("Stopping").notice("ServerCrashed", f"In {_title(run)}, {message}", warning=True)
    return run.enter("Stopping").notice("BlockComplete", f"Measured {_title(run)}")


def _pin_image(run: Run, container: Object) -> Run:
    """An image that was loaded into the node has no digest to pull by; analysis still compares its ID."""
    image = server_container(template_of(run, run.block.arm))["image"]
    resolved = container.get("imageID", "").rpartition("://")[2]
    if "@" not in resolved or "/import-" in resolved or any(pin.image == image for pin in run.status.images):
        return run
    return run.update(images=(*run.status.images, PinnedImage(image=image, digest=resolved)))
