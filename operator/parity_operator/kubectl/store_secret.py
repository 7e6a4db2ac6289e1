"""Lends a Secret's keys to the store's client, which reads them from the environment.

Whoever wrote the Secret need not be the user. So nothing is taken from it that names a file of this machine, a
proxy or a source of further credentials, and none of the user's own credentials is sent where it points.
"""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from parity_operator.resources.kinds import Kind, Object, name_of
from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import listed
from parity_runner.bundle.credentials import OPT_IN, require_credentials

SECRET = Kind("Secret", "v1", "secrets")

# Any one group is enough.
_KEYS = {
    "s3": (("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),),
    "gs": (("GOOGLE_SERVICE_ACCOUNT_KEY",),),
    "az": (
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_SAS_KEY"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_TOKEN"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"),
    ),
}
_FURTHER = {"s3": ("AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")}
_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
_PUBLIC = (*_ENDPOINTS["s3"], *_ENDPOINTS["az"], "AWS_REGION", "AWS_DEFAULT_REGION", "AZURE_STORAGE_ACCOUNT_NAME")
_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_", OPT_IN)
_METADATA_HOSTS = ("metadata", "metadata.google.internal", "instance-data", "fd00:ec2::254", "100.100.100.200")


class NoCredentials(CouldNotRun):
    """The Secret has none that can be used from here."""


def scheme_of(url: str) -> str:
    """A status that named a directory would have this machine's files read."""
    if (scheme := url.partition("://")[0]) not in _KEYS or "://" not in url:
        raise CouldNotRun(f"{url}: is no bucket's URL, and the operator writes no other; find out who changed it")
    return scheme


def environment_has_keys(url: str) -> bool:
    scheme = scheme_of(url)
    try:
        require_credentials(scheme, url)
    except CouldNotRun:
        return False
    return True


def wanted_keys(url: str) -> str:
    return listed(_KEYS[scheme_of(url)][0])


def forwarding_advice(url: str) -> str:
    names = _ENDPOINTS.get(scheme_of(url))
    return f"if it is inside the cluster, run `kubectl port-forward` and set {names[0]}" if names else "try again"


def variables_of(secret: Object, url: str, environment: Mapping[str, str]) -> dict[str, str]:
    """An endpoint in `environment` wins over the Secret's."""
    scheme, title = scheme_of(url), f"the Secret {name_of(secret)}"
    endpoints = _ENDPOINTS.get(scheme, ())
    own = {name: environment[name] for name in endpoints if environment.get(name)}
    known = {
        *(name for group in _KEYS[scheme] for name in group),
        *_FURTHER.get(scheme, ()),
        *(() if own else endpoints),
    }
    data = secret.get("data") or {}
    found = {name: base64.b64decode(data[name]).decode(errors="replace") for name in sorted(known) if data.get(name)}
    if not any(found.keys() >= set(group) for group in _KEYS[scheme]):
        raise NoCredentials(f"{title} has no keys for {scheme}://; give it {wanted_keys(url)}")
    for name, value in found.items():
        # Google's key is JSON, which may have line breaks.
        if "\0" in value or not (scheme == "gs" or (value.isascii() and value.isprintable())):
            raise CouldNotRun(f"{title}: {name} holds a line break or another stray character; set it again without")
        if name in endpoints and is_metadata_address(value):
            raise CouldNotRun(f"{title}: {name} is a cloud's metadata address; set it to the store's")
    return found | own


def is_metadata_address(endpoint: str) -> bool:
    with suppress(ValueError):
        host = (urlsplit(endpoint).hostname or "").rstrip(".")
        if host in _METADATA_HOSTS:
            return True
        address = ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address).is_link_local
    return False


@contextmanager
def using_credentials(variables: Mapping[str, str]) -> Iterator[None]:
    """Inside, these are the only store variables. Call no cluster there: its login may need the user's own."""
    own = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_PREFIXES)}
    os.environ.update(variables)
    try:
        yield
    except CouldNotRun as error:
        redact = Redactor(value for name, value in variables.items() if name not in _PUBLIC)
        raise type(error)(redact(str(error))) from None
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(own)
