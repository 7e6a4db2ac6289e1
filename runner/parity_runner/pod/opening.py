"""The first Job of an experiment: it fetches the inputs, and stores the header and the plan."""

from pathlib import Path

from parity_runner.base.errors import StoreUnavailable
from parity_runner.bundle.opening import open_bundle
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import Store
from parity_runner.fleet.inputs import fetch_inputs
from parity_runner.formats.jobs import (
    CONFIG_MAPS,
    SIGNING_KEY,
    JobOrder,
    JobResult,
)
from parity_runner.loader.datasets import dataset_warnings
from parity_runner.pod.api import JobApi
from parity_runner.pod.redactor import pod_redactor
from parity_runner.spec.experiment import PLURAL, ParityExperiment

_OPENING_TIMEOUT = 45.0


async def open_experiment(order: JobOrder, api: JobApi) -> JobResult:
    if order.signs:
        Signer(SIGNING_KEY)  # A wrong password shows before a device is taken.
    resource = await api.owner(PLURAL)
    resource.pop("status", None)
    experiment = ParityExperiment.model_validate(resource)
    try:
        datasets = fetch_inputs(
            experiment.spec, Path(CONFIG_MAPS), lambda at: Path(CONFIG_MAPS, at.name, at.key).read_bytes()
        )
    except StoreUnavailable as error:
        # Verifying a reference takes many reads, so the store has many chances to fail for a moment.
        return JobResult(job=order.job, outcome="Interrupted", message=pod_redactor()(str(error)))
    open_bundle(Store(order.bundle, retry_timeout=_OPENING_TIMEOUT), experiment, datasets)
    return JobResult(job=order.job, outcome="Complete", message="\n".join(dataset_warnings(datasets)))
