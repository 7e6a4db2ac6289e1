"""What a Job's pod needs to reach the store, and to sign what it seals."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from parity_operator.kinds import Object
from parity_runner.bundle.credentials import OPT_IN, PASSWORD_VARIABLE
from parity_runner.formats.jobs import SIGNING_KEY
from parity_runner.spec.experiment import Artifacts


@dataclass
class Access:
    env: list[Object] = field(default_factory=list)
    env_from: list[Object] = field(default_factory=list)
    volumes: list[Object] = field(default_factory=list)
    mounts: list[Object] = field(default_factory=list)


def store_access(artifacts: Artifacts, *, signs: bool) -> Access:
    access = Access()
    if artifacts.instance_credentials:
        access.env.append({"name": OPT_IN, "value": "true"})
    if artifacts.secret_name:
        access.env_from.append({"secretRef": {"name": artifacts.secret_name}})
    if signs:
        # The Secret is laid out as `cosign generate-key-pair k8s://...` makes it.
        secret, key = artifacts.signing_secret_name, PurePosixPath(SIGNING_KEY)
        password = {"name": secret, "key": "cosign.password", "optional": True}
        items = [{"key": key.name, "path": key.name}]
        access.env.append({"name": PASSWORD_VARIABLE, "valueFrom": {"secretKeyRef": password}})
        access.volumes.append({"name": "signing", "secret": {"secretName": secret, "items": items}})
        access.mounts.append({"name": "signing", "mountPath": str(key.parent)})
    return access
