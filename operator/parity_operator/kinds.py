"""The kinds of Kubernetes object that the operator handles, and the labels that mark its own."""

from dataclasses import dataclass
from typing import Any

from parity_runner.spec.experiment import GROUP, KIND, PLURAL, VERSION

Object = dict[str, Any]

OWNER_LABEL = f"{GROUP}/uid"
NAME_LABEL = f"{GROUP}/experiment"
ROLE_LABEL = f"{GROUP}/role"
ARM_LABEL = f"{GROUP}/arm"


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    label_selector: str | None = None
    field_selector: str | None = None

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{namespace}" if namespace else None
        return "/" + "/".join(filter(None, [root, self.api_version, scope, self.plural, name]))


EXPERIMENT = Kind(KIND, f"{GROUP}/{VERSION}", PLURAL)
POD = Kind("Pod", "v1", "pods", OWNER_LABEL)
JOB = Kind("Job", "batch/v1", "jobs", OWNER_LABEL)
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps", OWNER_LABEL)
EVENT = Kind("Event", "v1", "events", field_selector="type=Warning")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")
ROLE = Kind("Role", "rbac.authorization.k8s.io/v1", "roles")
ROLE_BINDING = Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings")

BY_NAME = {kind.name: kind for kind in (EXPERIMENT, POD, JOB, CONFIG_MAP, EVENT, SERVICE_ACCOUNT, ROLE, ROLE_BINDING)}


def name_of(resource: Object) -> str:
    return str(resource["metadata"]["name"])


def is_leaving(resource: Object) -> bool:
    return "deletionTimestamp" in resource["metadata"]
