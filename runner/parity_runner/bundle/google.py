"""Signs in to Google Cloud Storage with the kinds of credentials file that obstore cannot read."""

import json
import os
from collections.abc import Callable
from datetime import UTC
from importlib import import_module
from pathlib import Path
from typing import Any

from parity_runner.base.errors import CouldNotRun
from parity_runner.bundle.credentials import STORE_VARIABLES

_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"]


def credential_provider(url: str) -> Callable[[], Any] | None:
    """For workload identity federation and impersonation. None leaves the credentials to obstore.

    Such a configuration names files to read and addresses to send them to. So it is taken only from a file of this
    machine, and never from a variable that `kubectl parity fetch` may have filled from someone else's Secret.
    """
    if os.environ.get("GOOGLE_SERVICE_ACCOUNT_KEY") or os.environ.get("GOOGLE_SERVICE_ACCOUNT"):
        return None
    file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or STORE_VARIABLES["gs"].default_file or ""
    try:
        info = json.loads(Path(file).expanduser().read_bytes())
    except (OSError, ValueError):
        return None  # obstore says what is wrong with it.
    try:
        credentials = _credentials(info)
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        import_module("google.auth").exceptions.GoogleAuthError,
    ):
        raise CouldNotRun(
            f"{url}: {file} is not a complete {info['type']} configuration; make it again with gcloud"
        ) from None
    if credentials is None:
        return None
    request = import_module("google.auth.transport.requests").Request()

    def provide() -> Any:
        credentials.refresh(request)
        return {"token": credentials.token, "expires_at": credentials.expiry and credentials.expiry.replace(tzinfo=UTC)}

    return provide


def _credentials(info: object) -> Any:
    """google.auth's own loader would also look up a project, which a bucket does not need."""

    def kind(module: str) -> Any:
        return import_module(f"google.auth.{module}").Credentials

    match info:
        case {"type": "external_account", "credential_source": {"environment_id": _}}:
            return kind("aws").from_info(info, scopes=_SCOPES)
        case {"type": "external_account", "credential_source": {"executable": _}}:
            return kind("pluggable").from_info(info, scopes=_SCOPES)
        case {"type": "external_account"}:
            return kind("identity_pool").from_info(info, scopes=_SCOPES)
        case {"type": "external_account_authorized_user"}:
            return kind("external_account_authorized_user").from_info(info)
        case {"type": "impersonated_service_account"}:
            return kind("impersonated_credentials").from_impersonated_service_account_info(info, _SCOPES)
    return None
