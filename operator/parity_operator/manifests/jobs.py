"""The runner's Jobs, and the rights that they get."""

from collections.abc import Iterator

from parity_operator.kinds import CONFIG_MAP, JOB, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Object
from parity_operator.manifests.common import child, own_container, own_pod_metadata
from parity_operator.manifests.placement import away_from_servers, pinned
from parity_operator.manifests.server import template_of
from parity_operator.manifests.store import store_access
from parity_operator.run import Run
from parity_runner.pod.protocol import (
    API_KEY_VARIABLE,
    CONFIG_MAPS,
    ORDER_VARIABLE,
    REDACT_PREFIX,
    Order,
    Setting,
    Task,
    Turn,
)
from parity_runner.spec.experiment import GROUP, PLURAL
from parity_runner.spec.variables import escape

RUNNER_CONTAINER = "runner"


def job_name(run: Run, task: Task) -> str:
    if task == "measure":
        return run.name(task, run.block.index, run.block.attempt)
    return run.name(task, run.status.job_attempt)


def mailbox(run: Run) -> Object:
    """The ConfigMap into which the Jobs report."""
    return child(run, CONFIG_MAP, run.name(), "reports")


def runner_job(run: Run, task: Task, turn: Turn | None = None, setting: Setting | None = None) -> Object:
    order = Order(
        task=task,
        job=job_name(run, task),
        namespace=run.metadata["namespace"],
        owner=run.metadata["name"],
        config_map=run.name(),
        bundle=run.status.bundle.url if run.status.bundle else "",
        turn=turn,
        setting=setting or Setting(series=run.status.series),
        error=run.status.error,
        signs=turn is None and run.artifacts.signing_secret_name is not None,
    )
    env: list[Object] = [{"name": ORDER_VARIABLE, "value": escape(order.model_dump_json(exclude_none=True))}]
    access = store_access(run.artifacts, signs=order.signs)
    env, env_from = env + access.env, access.env_from
    # A fleet may have no node but its tainted accelerator nodes, so every Job may go where the server goes.
    server = template_of(run, run.block.arm if turn else run.spec.arms[0].name)["spec"]
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": run.name(),
        "enableServiceLinks": False,
        "imagePullSecrets": run.settings.runner.image_pull_secrets,
        "affinity": pinned({}, run.status.node) if turn else away_from_servers(),
        "tolerations": server.get("tolerations", []),
    }
    if turn:
        spec |= {key: server[key] for key in ("priorityClassName",) if key in server}
        env += [*_secret_keys(server), *_api_key(run)]
        env_from += _whole_secrets(server)
    volumes, mounts = _config_maps(run) if task == "open" else ([], [])
    spec["volumes"] = volumes + access.volumes
    container = own_container(
        run,
        RUNNER_CONTAINER,
        ["python3", "-m", "parity_runner.pod"],
        env=env,
        envFrom=env_from,
        volumeMounts=mounts + access.mounts,
        resources=run.settings.runner.resources,
    )
    template = {"metadata": own_pod_metadata(run, task), "spec": spec | {"containers": [container]}}
    job = {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template}
    return child(run, JOB, order.job, task, spec=job)


def runner_rights(run: Run, turn: Turn | None) -> list[Object]:
    """A Job may read its experiment, patch one ConfigMap, and watch the one server that it measures."""
    rules = [
        {"apiGroups": [GROUP], "resources": [PLURAL], "resourceNames": [run.metadata["name"]], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [run.name()], "verbs": ["patch"]},
    ]
    if turn:
        rules.append(
            {"apiGroups": [""], "resources": ["pods", "pods/log"], "resourceNames": [turn.pod], "verbs": ["get"]}
        )
    account = child(run, SERVICE_ACCOUNT, run.name(), "runner")
    account["metadata"]["annotations"] = run.settings.runner.service_account_annotations
    binding = child(
        run,
        ROLE_BINDING,
        run.name(),
        "runner",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": ROLE.name, "name": run.name()},
        subjects=[{"kind": SERVICE_ACCOUNT.name, "name": run.name(), "namespace": run.metadata["namespace"]}],
    )
    return [account, child(run, ROLE, run.name(), "runner", rules=rules), binding]


def _api_key(run: Run) -> Iterator[Object]:
    server = run.spec.server_for(run.block.arm)
    for variable in server.env:
        if variable.name == server.api_key_env:
            yield variable.plain(exclude_none=True) | {"name": API_KEY_VARIABLE}


def _config_maps(run: Run) -> tuple[list[Object], list[Object]]:
    """Volumes and mounts for the workloads' data, which the kubelet reads so that the Job needs no right to."""
    keys: dict[str, set[str]] = {}
    for workload in run.spec.workloads:
        if (source := workload.source) and (reference := source.location.config_map):
            keys.setdefault(reference.name, set()).add(reference.key)
    volumes, mounts = [], []
    for number, name in enumerate(keys):
        items = [{"key": key, "path": key} for key in sorted(keys[name])]
        volumes.append({"name": f"input-{number}", "configMap": {"name": name, "items": items}})
        mounts.append({"name": f"input-{number}", "mountPath": f"{CONFIG_MAPS}/{name}"})
    return volumes, mounts


def _secret_keys(server: Object) -> Iterator[Object]:
    variables = (variable for container in server["containers"] for variable in container.get("env", ()))
    references = filter(None, (variable.get("valueFrom", {}).get("secretKeyRef") for variable in variables))
    for number, reference in enumerate(references):
        yield {"name": f"{REDACT_PREFIX}{number}", "valueFrom": {"secretKeyRef": reference | {"optional": True}}}


def _whole_secrets(server: Object) -> Iterator[Object]:
    sources = (source for container in server["containers"] for source in container.get("envFrom", ()))
    for number, reference in enumerate(filter(None, (source.get("secretRef") for source in sources))):
        yield {"prefix": f"{REDACT_PREFIX}{number}_", "secretRef": reference | {"optional": True}}
