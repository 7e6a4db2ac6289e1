"""Checks what the CRD's schema cannot, before anything is created for an experiment."""

from datetime import datetime

from parity_operator.allocations import allocation_of
from parity_operator.kinds import Object
from parity_operator.manifests.jobs import runner_job
from parity_operator.observed import Observed
from parity_operator.owner import bad_spec, spec_of
from parity_operator.run import Run
from parity_operator.settings import Settings
from parity_operator.status import Bundle, Status
from parity_runner.base.errors import BadInput
from parity_runner.loader.cluster import cluster_problems
from parity_runner.spec.experiment import Artifacts, Spec


def admit(resource: Object, status: Status, observed: Observed, settings: Settings, now: datetime) -> Run:
    spec = spec_of(resource, Spec)
    is_new = status.step_since is None
    if spec.accelerator is None or (is_new and any(cluster_problems(spec))):
        raise bad_spec(cluster_problems(spec))
    run = Run(
        metadata=resource["metadata"],
        spec=spec,
        accelerator=spec.accelerator,
        artifacts=artifacts_of(spec, settings, status.bundle),
        settings=settings,
        status=status,
        observed=observed,
        now=now,
    )
    if is_new:
        _check_pods(run)
    return run


def artifacts_of(spec: Spec, settings: Settings, begun: Bundle | None = None) -> Artifacts:
    """What has `begun` keeps its store, since the chart's default may have changed."""
    if begun:
        return Artifacts.model_construct(
            url=begun.url,
            secret_name=begun.secret_name,
            instance_credentials=bool(begun.instance_credentials),
            signing_secret_name=begun.signing_secret_name,
        )
    if artifacts := spec.artifacts or settings.artifacts:
        return artifacts
    raise BadInput("spec.artifacts: is missing, and the chart sets no default; give it a url and a secretName")


def bundle_at(artifacts: Artifacts, *steps: str) -> Bundle:
    return Bundle(
        url="/".join([artifacts.url, *steps]),
        secret_name=artifacts.secret_name,
        instance_credentials=artifacts.instance_credentials or None,
        signing_secret_name=artifacts.signing_secret_name,
    )


def _check_pods(run: Run) -> None:
    try:
        allocation_of(run).samples(run)
        runner_job(run, "open")
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
        # The schema lets anything into a podTemplate.
        raise BadInput(
            f"spec.server.podTemplate: does not merge into a pod with a container named server ({error!r}); "
            "write it as {metadata: ..., spec: {containers: [{name: server, ...}]}}"
        ) from None
