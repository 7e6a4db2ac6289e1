"""Checks what the CRD's schema cannot, before anything is created for an experiment."""

from datetime import datetime

from pydantic import ValidationError

from parity_operator.allocations import allocation_of
from parity_operator.kinds import Object
from parity_operator.manifests.jobs import runner_job
from parity_operator.observed import Observed
from parity_operator.run import Run
from parity_operator.settings import Settings
from parity_operator.status import Status
from parity_runner.errors import BadInput
from parity_runner.spec.experiment import Artifacts, Spec
from parity_runner.spec.explain import dotted, problems


def admit(resource: Object, status: Status, observed: Observed, settings: Settings, now: datetime) -> Run:
    try:
        spec = Spec.model_validate(resource["spec"])
    except ValidationError as error:
        found = (f"{dotted(('spec', *path))}: {text}" for path, text in problems(error, Spec))
        raise BadInput("\n".join(found)) from None
    if spec.accelerator is None:
        raise BadInput("spec.accelerator: is missing; a cluster needs it, for example {type: cpu}")
    artifacts = spec.artifacts or settings.artifacts
    if bundle := status.bundle:
        # The chart's default may have changed since.
        artifacts = Artifacts.model_construct(
            url=bundle.url,
            secret_name=bundle.secret_name,
            instance_credentials=bool(bundle.instance_credentials),
            signing_secret_name=bundle.signing_secret_name,
        )
    if artifacts is None:
        raise BadInput("spec.artifacts: is missing, and the chart sets no default; give it a url and a secretName")
    run = Run(resource["metadata"], spec, spec.accelerator, artifacts, settings, status, observed, now)
    if status.step_since is None:
        _check_pods(run)
    return run


def _check_pods(run: Run) -> None:
    for arm in run.spec.arm_names:
        server = run.spec.server_for(arm)
        if server.url:
            raise BadInput(
                f'spec.arms: "{arm}" has a url, which only a local run takes; use `parity run`, or a command'
            )
        if server.image is None:
            raise BadInput(f'spec.server.image: is missing for arm "{arm}"; a cluster needs it')
        if server.api_key_env not in (None, *(variable.name for variable in server.env)):
            raise BadInput(f"spec.server.apiKeyEnv: {server.api_key_env} is not in env; add it there, from a Secret")
    for index, workload in enumerate(run.spec.workloads):
        if workload.source and workload.source.location.file:
            raise BadInput(f"spec.workloads[{index}]: a cluster cannot read a file of yours; use configMap or url")
    try:
        allocation_of(run).samples(run)
        runner_job(run, "open")
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
        # The schema lets anything into a podTemplate.
        raise BadInput(
            f"spec.server.podTemplate: does not merge into a pod with a container named server ({error!r}); "
            "write it as {metadata: ..., spec: {containers: [{name: server, ...}]}}"
        ) from None
    for arm in run.spec.arm_names:
        if strays := run.spec.server_for(arm).pod_template.keys() - {"metadata", "spec"}:
            raise BadInput(f"spec.server.podTemplate.{min(strays)}: is not a field here; put it under spec or metadata")
