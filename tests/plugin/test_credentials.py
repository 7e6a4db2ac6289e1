"""Which variables sign in to each kind of bucket, from the environment and from a Secret. No client is made."""

from contextlib import suppress

import pytest

from parity_operator.kubectl.store_secret import NoCredentials, using_credentials, variables_of
from parity_runner.bundle.credentials import has_credentials
from tests.plugin.resources import secret

# The scheme, the variables, and whether they are enough in the environment and in a Secret.
CASES = [
    ("s3", "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_REGION", True, True),
    ("s3", "AWS_ACCESS_KEY_ID", False, False),
    ("s3", "AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN", True, False),
    ("s3", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", True, False),
    ("s3", "GOOGLE_SERVICE_ACCOUNT_KEY", False, False),
    ("gs", "GOOGLE_SERVICE_ACCOUNT_KEY", True, True),
    ("gs", "GOOGLE_APPLICATION_CREDENTIALS", True, False),
    ("gs", "", False, False),
    ("az", "AZURE_STORAGE_ACCOUNT_NAME AZURE_STORAGE_ACCOUNT_KEY", True, True),
    ("az", "AZURE_STORAGE_ACCOUNT_NAME AZURE_STORAGE_SAS_KEY", True, True),
    ("az", "AZURE_STORAGE_SAS_KEY", True, False),
    ("az", "AZURE_STORAGE_ACCOUNT_NAME AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_CLIENT_SECRET", True, True),
    ("az", "AZURE_STORAGE_ACCOUNT_NAME AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_FEDERATED_TOKEN_FILE", True, False),
    ("az", "AZURE_STORAGE_ACCOUNT_NAME", False, False),
]


@pytest.mark.parametrize(("scheme", "names", "in_environment", "in_secret"), CASES)
def test_a_secret_supplies_keys_and_never_a_machines_identity(
    scheme, names, in_environment, in_secret, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOME", str(tmp_path))
    variables, taken = dict.fromkeys(names.split(), "test"), None

    with suppress(NoCredentials):
        taken = variables_of(secret(variables), f"{scheme}://bucket", {})

    assert taken == (variables if in_secret else None)
    with using_credentials(variables):
        assert has_credentials(scheme) == in_environment
