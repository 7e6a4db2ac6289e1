"""Waiting for a node, with no pod and no device."""

from parity_operator.experiments.children import leftovers
from parity_operator.experiments.node_queue import reason_to_wait
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import name_of
from parity_operator.resources.status import BlockStatus, merged_pins
from parity_runner.base.wording import listed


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
