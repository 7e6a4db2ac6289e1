"""A Job that runs the runner, the ConfigMap that it reports into, and the rights that it gets."""

from typing import Any

from parity_operator.decision.artifacts import Access
from parity_operator.decision.manifests import away_from_servers, child, own_container, own_pod_metadata
from parity_operator.decision.owner import Owner
from parity_operator.resources.kinds import CONFIG_MAP, JOB, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Object
from parity_runner.base.variables import escape
from parity_runner.formats.jobs import ORDER_VARIABLE, JobOrder, Task, Turn
from parity_runner.spec.experiment import GROUP

RUNNER_CONTAINER = "runner"


def mailbox(owner: Owner[Any]) -> Object:
    return child(owner, CONFIG_MAP, owner.name(), "reports")


def order_of(owner: Owner[Any], task: Task, job: str, **details: Any) -> JobOrder:
    metadata = owner.metadata
    return JobOrder(
        task=task, job=job, namespace=metadata["namespace"], owner=metadata["name"], config_map=owner.name(), **details
    )


def job_for(owner: Owner[Any], order: JobOrder, access: Access, placement: Object) -> Object:
    """`placement` holds further fields of the pod's spec."""
    told = {"name": ORDER_VARIABLE, "value": escape(order.model_dump_json(exclude_none=True))}
    container = own_container(
        owner,
        RUNNER_CONTAINER,
        ["python3", "-m", "parity_runner.pod"],
        env=[told, *access.env],
        envFrom=access.env_from,
        volumeMounts=access.mounts,
        resources=owner.settings.runner.resources,
    )
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": owner.name(),
        "enableServiceLinks": False,
        "imagePullSecrets": owner.settings.runner.image_pull_secrets,
        "affinity": away_from_servers(),
        "containers": [container],
        "volumes": access.volumes,
    }
    template = {"metadata": own_pod_metadata(owner, order.task), "spec": spec | placement}
    job = {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template}
    return child(owner, JOB, order.job, order.task, spec=job)


def runner_rights(owner: Owner[Any], turn: Turn | None = None) -> list[Object]:
    """A Job may read its owner, read and patch one ConfigMap, and watch the one server that it measures."""
    rules = [
        {
            "apiGroups": [GROUP],
            "resources": [owner.kind.plural],
            "resourceNames": [owner.metadata["name"]],
            "verbs": ["get"],
        },
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [owner.name()], "verbs": ["get", "patch"]},
    ]
    if turn:
        rules.append(
            {"apiGroups": [""], "resources": ["pods", "pods/log"], "resourceNames": [turn.pod], "verbs": ["get"]}
        )
    account = child(owner, SERVICE_ACCOUNT, owner.name(), "runner")
    account["metadata"]["annotations"] = owner.settings.runner.service_account_annotations
    binding = child(
        owner,
        ROLE_BINDING,
        owner.name(),
        "runner",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": ROLE.name, "name": owner.name()},
        subjects=[{"kind": SERVICE_ACCOUNT.name, "name": owner.name(), "namespace": owner.metadata["namespace"]}],
    )
    return [account, child(owner, ROLE, owner.name(), "runner", rules=rules), binding]
