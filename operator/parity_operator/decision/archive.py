"""The Jobs that work on a schedule's archive: a run's roll-up, and the acceptance of a baseline."""

from typing import Any

from parity_operator.decision.artifacts import store_access
from parity_operator.decision.owner import Owner
from parity_operator.decision.runner import job_for, order_of
from parity_operator.resources.kinds import Object
from parity_runner.devices import PRESETS
from parity_runner.formats.jobs import Task
from parity_runner.spec.experiment import Artifacts, Spec

JOB_ATTEMPTS = 5
START_LIMIT = "30m"
JOB_LIMIT = "6h"


def archive_job(
    owner: Owner[Any], task: Task, name: str, spec: Spec, archive: Artifacts, baseline: str | None
) -> Object:
    signs = archive.signing_secret_name is not None
    order = order_of(owner, task, name, bundle=archive.url, baseline=baseline, signs=signs)
    pod = spec.server_for(spec.arms[0].name).pod_template.get("spec")
    theirs = pod.get("tolerations") if isinstance(pod, dict) else None
    usual = PRESETS[spec.accelerator.type].tolerations if spec.accelerator else ()
    tolerations = [*usual, *(theirs if isinstance(theirs, list) else ())]
    return job_for(owner, order, store_access(archive, signs=signs), {"tolerations": tolerations})
