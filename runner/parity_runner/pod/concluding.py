"""The Jobs that draw conclusions from stored evidence: a seal, a search's next step, a roll-up and a baseline."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from parity_runner.base.errors import ParityError, StoreUnavailable
from parity_runner.bundle.manifest import Sign
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import EVIDENCE_TIMEOUT, Store
from parity_runner.fleet.archive import Archive, RunInputs, accept, store_rollup
from parity_runner.fleet.retention import expire
from parity_runner.fleet.rollup import Pool
from parity_runner.formats.drift import farthest
from parity_runner.formats.fleet import FleetResult, KnownFault, Retest, Target
from parity_runner.formats.jobs import (
    MAX_DRIFTS,
    SIGNING_KEY,
    JobOrder,
    JobResult,
    RollupDigest,
    SearchDigest,
    TargetResult,
    digest_of,
)
from parity_runner.pod.api import JobApi
from parity_runner.pod.redactor import pod_redactor
from parity_runner.sealing.seal import answer_of, seal
from parity_runner.sealing.search import advance
from parity_runner.spec.experiment import Spec
from parity_runner.spec.schedule import RUN_PLURAL, FleetSettings
from parity_runner.spec.search import SEARCH_PLURAL, ParitySearch

_SEALING_TIMEOUT = 1200.0
_MAX_CANDIDATES = 256
"""Of a search, in its status."""


async def conclude(order: JobOrder, api: JobApi) -> JobResult:
    sign = Signer(SIGNING_KEY) if order.signs else None
    try:
        if order.task == "search":
            return work_on_search(
                order, await api.owner(SEARCH_PLURAL), Store(order.bundle, retry_timeout=EVIDENCE_TIMEOUT), sign
            )
        if order.task != "seal":
            return await work_on_archive(order, api, sign)
        sealed = seal(store := Store(order.bundle, retry_timeout=_SEALING_TIMEOUT), order.error, order.series, sign)
    except StoreUnavailable as error:
        return JobResult(job=order.job, outcome="Interrupted", message=pod_redactor()(str(error)))
    digest = digest_of(sealed.summary, sealed.manifest_sha256, answer_of(store, sealed.summary))
    return JobResult(job=order.job, outcome="Complete", digest=digest)


def work_on_search(order: JobOrder, resource: dict[str, Any], store: Store, sign: Sign | None) -> JobResult:
    search = ParitySearch.model_validate({key: value for key, value in resource.items() if key != "status"})
    progress = advance(store, search, sign, order.error)
    tested = [each for each in progress.result.candidates if each.steps][:_MAX_CANDIDATES]
    digest = SearchDigest(
        result=progress.result.model_copy(update={"candidates": tested}),
        step=progress.step,
        manifest_sha256=progress.manifest_sha256,
    )
    return JobResult(job=order.job, outcome="Complete", search=digest)


async def work_on_archive(order: JobOrder, api: JobApi, sign: Sign | None) -> JobResult:
    archive = Archive(order.bundle, EVIDENCE_TIMEOUT, sign)
    if order.task == "accept":
        return JobResult(job=order.job, outcome="Complete", message=accept(archive, order.baseline or ""))
    # The targets of a large fleet would not fit into an order.
    run = await api.owner(RUN_PLURAL)
    spec, status = run["spec"], run["status"]
    faults = [KnownFault.model_validate(each) for each in status.get("knownFaults", ())]
    night = RunInputs(
        schedule=spec["schedule"],
        run=order.owner,
        uid=run["metadata"]["uid"],
        settings=FleetSettings.model_validate(spec.get("fleet", {})),
        targets=[Target.model_validate(each) for each in status.get("targets", ())],
        known_baseline=order.baseline,
        spec=Spec.model_validate(spec["template"]["spec"]),
        pool=Pool(spec["schedule"], status.get("cards", 0), faults, needs_baseline="node" in spec),
        retests=[Retest.model_validate(each) for each in status.get("retests", ())],
        may_retest=order.may_retest,
        previous=order.previous,
    )
    open_store = partial(Store, retry_timeout=EVIDENCE_TIMEOUT)
    if isinstance(kept := store_rollup(archive, night, open_store), list):
        return JobResult(job=order.job, outcome="Complete", retests=kept)
    trouble = ""
    try:
        if days := spec.get("retentionDays"):
            expire(archive, datetime.now(UTC) - timedelta(days=days), order.kept_runs, open_store)
    except ParityError as error:
        trouble = pod_redactor()(f"Old runs could not be deleted from the store: {error}")
    rollup = kept.rollup
    digest = RollupDigest(
        result=FleetResult.model_validate(dict(rollup) | {"findings": []}),
        standings=[TargetResult.model_validate(dict(target)) for target in rollup.targets],
        baseline=rollup.baseline,
        baseline_latency_ratio=rollup.baseline_latency_ratio,
        manifest_sha256=kept.manifest_sha256,
        became_baseline=kept.became_baseline,
        drift=farthest(rollup.drift)[:MAX_DRIFTS],
    )
    return JobResult(job=order.job, outcome="Complete", rollup=digest, message=trouble)
