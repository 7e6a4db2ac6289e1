"""The environment variables of each kind of bucket, and the check that credentials are set before a client is made.

Without any, obstore asks the cloud's metadata service, which outside that cloud means a long wait and a confusing
error. So that is opt-in.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from parity_runner.base.errors import CouldNotRun

INSTANCE_CREDENTIALS_VARIABLE = "PARITY_INSTANCE_CREDENTIALS"
PASSWORD_VARIABLE = "COSIGN_PASSWORD"
"""Holds the password of the key that signs manifests."""


@dataclass(frozen=True)
class StoreVariables:
    """Any one group of `keys` or `identities` is enough to sign in."""

    prefix: str
    keys: tuple[tuple[str, ...], ...]
    """Groups that hold the credentials themselves, and so work on any machine. Messages suggest the first."""
    identities: tuple[tuple[str, ...], ...]
    """Groups that point to a file or a service of this machine."""
    optional_keys: tuple[str, ...] = ()
    account: tuple[str, ...] = ()
    """Where the bucket is, if its URL does not say."""
    regions: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()
    default_file: str | None = None
    """A file that the client reads when no variable is set."""

    @property
    def public(self) -> tuple[str, ...]:
        """The variables whose values are not secret."""
        return (*self.account, *self.regions, *self.endpoints)


STORE_VARIABLES = {
    "s3": StoreVariables(
        prefix="AWS_",
        keys=(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),),
        identities=(
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
            ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ),
        optional_keys=("AWS_SESSION_TOKEN",),
        regions=("AWS_REGION", "AWS_DEFAULT_REGION"),
        endpoints=("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"),
    ),
    "gs": StoreVariables(
        prefix="GOOGLE_",
        keys=(("GOOGLE_SERVICE_ACCOUNT_KEY",),),
        identities=(("GOOGLE_SERVICE_ACCOUNT",), ("GOOGLE_APPLICATION_CREDENTIALS",)),
        default_file="~/.config/gcloud/application_default_credentials.json",
    ),
    "az": StoreVariables(
        prefix="AZURE_",
        keys=(
            ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),
            ("AZURE_STORAGE_SAS_KEY",),
            ("AZURE_STORAGE_TOKEN",),
            ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"),
        ),
        identities=(("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),),
        account=("AZURE_STORAGE_ACCOUNT_NAME",),
        endpoints=("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
    ),
}
"""By the scheme of a bucket's URL."""


def has_credentials(scheme: str) -> bool:
    variables = STORE_VARIABLES[scheme]
    return (
        os.environ.get(INSTANCE_CREDENTIALS_VARIABLE) == "true"
        or any(all(map(os.environ.get, group)) for group in (*variables.keys, *variables.identities))
        or (variables.default_file is not None and Path(variables.default_file).expanduser().is_file())
    )


def require_credentials(scheme: str, url: str) -> None:
    if has_credentials(scheme):
        return
    suggested = " and ".join(STORE_VARIABLES[scheme].keys[0])
    raise CouldNotRun(
        f"{url}: no credentials; set {suggested} (in a cluster, in the Secret that "
        f"artifacts.secretName names), or allow the cloud's instance credentials with "
        f"{INSTANCE_CREDENTIALS_VARIABLE}=true (artifacts.instanceCredentials)"
    )
