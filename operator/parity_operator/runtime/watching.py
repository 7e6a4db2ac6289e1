"""Wires kopf to the cache. kopf only watches here: its timers, indexes and finalizers do not scale to a fleet."""

import asyncio
from collections.abc import Sequence
from typing import Any

import kopf

from parity_operator.kube.api import load_configuration
from parity_operator.resources.kinds import Kind
from parity_operator.runtime.cache import Cache


async def watch(kinds: Sequence[Kind], cache: Cache, namespace: str | None, stop: asyncio.Event) -> None:
    """Returns on SIGTERM or SIGINT, which kopf handles, or once `stop` is set."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    # With these two, a namespaced Role is enough.
    settings.scanning.disabled = True
    settings.peering.standalone = True
    settings.posting.enabled = False
    settings.queueing.idle_timeout = 0.1
    settings.networking.request_timeout = 30
    settings.networking.connect_timeout = 5
    settings.watching.chunk_size = 100
    settings.watching.connect_timeout = 5
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630

    kopf.on.login(registry=registry)(_login)
    for kind in kinds:
        _subscribe(kind, cache, registry, settings)
    await kopf.operator(
        registry=registry,
        settings=settings,
        clusterwide=namespace is None,
        namespaces=[namespace] if namespace else [],
        stop_flag=stop,
    )


async def _login(**_: Any) -> kopf.ConnectionInfo:
    """kopf's own login needs cluster DNS, and might choose another cluster than the client that writes."""
    configuration = await load_configuration()
    header = await configuration.get_api_key_with_prefix("BearerToken")
    return kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        token=header.rpartition(" ")[2] if header else None,
    )


def _subscribe(kind: Kind, cache: Cache, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    group, _, version = kind.api_version.rpartition("/")
    if kind.label_selector:
        settings.watching.label_selectors[group, version, kind.plural] = kind.label_selector
    if kind.field_selector:
        settings.watching.field_selectors[group, version, kind.plural] = kind.field_selector

    @kopf.on.event(group, version, kind.plural, id=kind.plural, registry=registry)
    async def note(event: kopf.RawEvent, **_: Any) -> None:
        resource = dict(event["object"])
        if event["type"] == "DELETED":
            cache.drop(kind, event["object"]["metadata"]["uid"])
        else:
            cache.put(kind, resource)
