"""Passes a Secret's credentials to the store's client, which reads them from the environment.

The Secret may have been written by someone else. So no variable is taken from it that names a local file, a proxy
or another source of credentials, and the user's own credentials are never sent to its endpoint.
"""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from itertools import chain
from urllib.parse import urlsplit

from parity_operator.resources.kinds import Kind, Object, name_of
from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import listed
from parity_runner.bundle.credentials import INSTANCE_CREDENTIALS_VARIABLE, STORE_VARIABLES

SECRET = Kind("Secret", "v1", "secrets")

_PREFIXES = (INSTANCE_CREDENTIALS_VARIABLE, *(each.prefix for each in STORE_VARIABLES.values()))
_PUBLIC = {name for each in STORE_VARIABLES.values() for name in each.public}
_METADATA_HOSTS = ("metadata", "metadata.google.internal", "instance-data", "fd00:ec2::254", "100.100.100.200")


class NoCredentials(CouldNotRun):
    """The Secret has no credentials that work on this machine."""


def scheme_of(url: str) -> str:
    """Refuses a directory, which would make the command read local files."""
    if (scheme := url.partition("://")[0]) not in STORE_VARIABLES or "://" not in url:
        raise CouldNotRun(f"{url}: is not a bucket's URL, so the operator did not write it; find out who changed it")
    return scheme


def wanted_keys(url: str) -> str:
    return listed(STORE_VARIABLES[scheme_of(url)].keys[0])


def forwarding_advice(url: str) -> str:
    names = STORE_VARIABLES[scheme_of(url)].endpoints
    return f"if it is inside the cluster, run `kubectl port-forward` and set {names[0]}" if names else "try again"


def variables_of(secret: Object, url: str, environment: Mapping[str, str]) -> dict[str, str]:
    """An endpoint in `environment` wins over the Secret's."""
    scheme, title = scheme_of(url), f"the Secret {name_of(secret)}"
    store = STORE_VARIABLES[scheme]
    endpoints = store.endpoints
    own = {name: environment[name] for name in endpoints if environment.get(name)}
    known = {*chain(*store.keys), *store.optional_keys, *store.account, *store.regions, *(() if own else endpoints)}
    data = secret.get("data") or {}
    found = {name: base64.b64decode(data[name]).decode(errors="replace") for name in sorted(known) if data.get(name)}
    if not any(found.keys() >= {*store.account, *group} for group in store.keys):
        raise NoCredentials(f"{title} has no keys for {scheme}://; give it {wanted_keys(url)}")
    for name, value in found.items():
        # Google's key is JSON, which may have line breaks.
        if "\0" in value or not (scheme == "gs" or (value.isascii() and value.isprintable())):
            raise CouldNotRun(f"{title}: {name} holds a line break or another stray character; remove that character")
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
    """Makes these the only store variables. Do not call the cluster meanwhile: its login may need the user's own."""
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
