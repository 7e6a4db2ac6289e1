"""What a Job does for a run or a schedule."""

from functools import partial

from parity_runner.bundle.manifest import Sign
from parity_runner.bundle.store import PATIENT, Store
from parity_runner.fleet.archive import Archive
from parity_runner.fleet.keeping import Night, accept, keep_rollup
from parity_runner.formats.fleet import Outcome, Target
from parity_runner.formats.jobs import Order, Report, RollupDigest, Standing
from parity_runner.pod.api import Api
from parity_runner.spec.schedule import RUN_PLURAL, FleetSettings


async def work_on_archive(order: Order, api: Api, sign: Sign | None) -> Report:
    archive = Archive(order.bundle, PATIENT, sign)
    if order.task == "accept":
        return Report(job=order.job, outcome="Complete", message=accept(archive, order.baseline or ""))
    # The targets of a large fleet would not fit into an order.
    run = await api.owner(RUN_PLURAL)
    night = Night(
        schedule=run["spec"]["schedule"],
        run=order.owner,
        uid=run["metadata"]["uid"],
        settings=FleetSettings.model_validate(run["spec"].get("fleet", {})),
        targets=[Target.model_validate(each) for each in run["status"].get("targets", ())],
        known_baseline=order.baseline,
    )
    kept = keep_rollup(archive, night, partial(Store, patience=PATIENT))
    rollup = kept.rollup
    digest = RollupDigest(
        result=Outcome.model_validate(dict(rollup) | {"findings": []}),
        standings=[Standing.model_validate(dict(target)) for target in rollup.targets],
        baseline=rollup.baseline,
        baseline_latency_ratio=rollup.baseline_latency_ratio,
        manifest_sha256=kept.manifest_sha256,
        became_baseline=kept.became_baseline,
    )
    return Report(job=order.job, outcome="Complete", rollup=digest)
