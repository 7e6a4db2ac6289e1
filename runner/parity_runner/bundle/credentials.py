"""Names the variables that hold credentials, and checks that a bucket's are at hand before its client is made.

Without any, obstore asks the cloud's metadata service, which off that cloud means a long wait and a puzzling
error. So that is opt-in.
"""

import os
from pathlib import Path

from parity_runner.base.errors import CouldNotRun

OPT_IN = "PARITY_INSTANCE_CREDENTIALS"
PASSWORD_VARIABLE = "COSIGN_PASSWORD"
"""Holds the password of the key that signs manifests."""

# Any one group of variables is enough. The first is the one that a message suggests.
_GROUPS = {
    "s3": (
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
        ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ),
    "gs": (("GOOGLE_SERVICE_ACCOUNT_KEY",), ("GOOGLE_SERVICE_ACCOUNT",), ("GOOGLE_APPLICATION_CREDENTIALS",)),
    "az": (
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),
        ("AZURE_STORAGE_SAS_KEY",),
        ("AZURE_STORAGE_TOKEN",),
        ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"),
        ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
    ),
}
SCHEMES = tuple(_GROUPS)


def require_credentials(scheme: str, url: str) -> None:
    groups = _GROUPS[scheme]
    if os.environ.get(OPT_IN) == "true" or any(all(os.environ.get(name) for name in group) for group in groups):
        return
    if scheme == "gs" and Path("~/.config/gcloud/application_default_credentials.json").expanduser().is_file():
        return
    raise CouldNotRun(
        f"{url}: no credentials; set {' and '.join(groups[0])} (in a cluster, in the Secret that "
        f"artifacts.secretName names), or allow the cloud's instance credentials with {OPT_IN}=true "
        "(artifacts.instanceCredentials)"
    )
