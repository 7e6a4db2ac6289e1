"""The Job that measures one attempt at a block."""

import asyncio
import math
import os
from contextlib import suppress
from functools import partial

from parity_runner.analysis import analyse
from parity_runner.analysis.evidence.stages import plan_after_first_stage
from parity_runner.analysis.stopping import needless_after
from parity_runner.base.wording import shortened
from parity_runner.bundle.reader import (
    Attempt,
    read_attempts,
    read_full_header,
    read_header,
    read_plan,
    refusing_unknown,
)
from parity_runner.bundle.store import Store
from parity_runner.client.waiting import WAIT_LISTENER
from parity_runner.formats.header import Header
from parity_runner.formats.jobs import (
    API_KEY_VARIABLE,
    FailSoFar,
    JobOrder,
    JobResult,
    Turn,
)
from parity_runner.formats.records import FINISHED, ExperimentEnd
from parity_runner.local.attached import AttachedServer
from parity_runner.measure.block import BlockTask, measure
from parity_runner.measure.journal import AttemptTaken
from parity_runner.model.verdict import FAIL_REASONS, Reason
from parity_runner.plan import ExperimentPlan
from parity_runner.pod.api import ApiUnavailable, JobApi
from parity_runner.pod.redactor import pod_redactor
from parity_runner.pod.server import PodServer
from parity_runner.spec.experiment import PLURAL

_PROGRESS_SECONDS = 5.0
_MAX_MESSAGE_LENGTH = 1000
_NEED_ALL_BLOCKS = (Reason.SLOWER, Reason.MORE_MISMATCHES)


async def measure_turn(order: JobOrder, turn: Turn, api: JobApi) -> JobResult:
    # Giving up would lose the current wave, which may hold a finding. The operator's deadline ends the wait.
    store = Store(order.bundle, retry_timeout=math.inf)
    # The spec and the plan are the stored ones, so an upgrade in mid-experiment changes neither.
    with refusing_unknown(store):
        header, spec = read_header(store), read_full_header(store).experiment.spec
        plan = read_plan(store, header)
    block, series, whole = plan.blocks[turn.index], order.series, plan
    if block.stage:
        plan = plan_after_first_stage(header.experiment.spec, plan, _attempts(store, series))
    requests_planned = plan.requests_per_block(block.stage)
    setting = await api.start_signal(turn)
    owner = await api.owner(PLURAL)
    redact = pod_redactor(owner["spec"])
    url = spec.server_for(block.arm).url
    pod = PodServer(api, spec, block.arm, turn, setting)
    progress: list[str] = []

    def progressed(requests: int) -> None:
        of = "" if any(each.is_generated for each in plan.workloads) else f" of {requests_planned:,}"
        progress[:] = [f"{requests:,}{of} requests done"]

    def waiting(line: str) -> None:
        progress[:] = [redact(line)]

    WAIT_LISTENER.set(waiting)

    async def publish_progress() -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if progress:
                with suppress(ApiUnavailable):
                    await api.report(JobResult(job=order.job, message=progress.pop()), retry_timeout=0)

    expected = frozenset(setting.devices or (_devices_so_far(store, series) if setting.may_have_moved else ()))
    suspicion = asyncio.Event()
    background = [asyncio.create_task(work) for work in (publish_progress(), *([] if url else [pod.follow_log()]))]
    try:
        end = await measure(
            BlockTask(
                spec,
                header.datasets,
                plan,
                block,
                turn.attempt,
                store,
                redact,
                progressed,
                series,
                os.environ.get(API_KEY_VARIABLE),
                expected,
                on_suspicion=suspicion.set,
            ),
            AttachedServer(url) if url else pod,
        )
    except AttemptTaken as error:
        # A Job that was deleted from outside is made again, and meets its own attempt.
        return JobResult(job=order.job, outcome="Interrupted", message=str(error))
    finally:
        for task in background:
            task.cancel()
        await asyncio.wait(background)
    is_finished = end.outcome in FINISHED
    needless = needless_after(block, header, whole, partial(_attempts, store, series)) if is_finished else []
    # The card waits for the analysis, so that is done only where it may have something to say.
    is_suspect = suspicion.is_set() or end.outcome == "Crashed"
    is_news = is_suspect and "failSoFar" not in owner.get("status", {})
    return JobResult(
        job=order.job,
        fail=fail_so_far(store, header, whole, series) if is_news else None,
        outcome=end.outcome,
        message=end.message,
        devices=pod.devices,
        is_last=bool(needless) and needless == whole.after(block),
        skips=len(needless),
        known_hashes=pod.known_hashes,
    )


def fail_so_far(store: Store, header: Header, plan: ExperimentPlan, series: int) -> FailSoFar | None:
    """What sealing now would find. A time needs its rounds, or every look would be another chance to be wrong."""
    ending = ExperimentEnd(error="it is unfinished", series=series, sealed_at="")
    findings = analyse(header, plan, read_attempts(store, plan), ending).summary.findings
    fails = [
        each for each in findings if each.gating and each.reason in FAIL_REASONS and each.reason not in _NEED_ALL_BLOCKS
    ]
    if not fails:
        return None
    reasons = tuple(dict.fromkeys(each.reason.value for each in fails))
    return FailSoFar(reasons=reasons, message=shortened(f"{fails[0].arm}: {fails[0].message}", _MAX_MESSAGE_LENGTH))


def _attempts(store: Store, series: int) -> list[Attempt]:
    return [attempt for attempt in read_attempts(store) if attempt.claim.series == series]


def _devices_so_far(store: Store, series: int) -> frozenset[str]:
    found = (attempt.provenance for attempt in _attempts(store, series))
    return next(
        (frozenset(device.id for device in each.devices) for each in found if each and each.devices), frozenset()
    )
