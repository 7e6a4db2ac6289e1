"""What is checked before a local run opens its bundle, so that a refusal leaves none in the way of the next try."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.client.endpoint import Endpoint
from parity_runner.client.transport import TimingClient
from parity_runner.engines import ENGINES
from parity_runner.loader.arms import asked, one_server, pairs_of
from parity_runner.local.attached import AttachedServer, require_listener
from parity_runner.local.differences import require_different
from parity_runner.local.environment import api_key
from parity_runner.spec.address import THIS_MACHINE, address_of, host_of
from parity_runner.spec.experiment import Spec
from parity_runner.spec.server import Server

_ROUTE_SECONDS = 10
_NOT_LASTING = (401, 403, 408, 425, 429)
"""A wrong key gets its own advice, and the others may pass."""


async def preflight(spec: Spec, inherited: Mapping[str, str]) -> None:
    require_different(spec, inherited)
    servers = {arm: spec.server_for(arm) for arm in spec.arm_names}
    keys = {arm: api_key(server, inherited) for arm, server in servers.items()}
    for arm, server in servers.items():
        if server.url:
            await require_route(server.url, server.engine, keys[arm])
    for index, (first, one), (second, other) in pairs_of(spec):
        if one.url and other.url and await _is_one_address(one.url, other.url):
            named = [await _with_its_model(servers[arm], keys[arm]) for arm in (first, second)]
            if asked(named[0]) == asked(named[1]):
                raise BadInput(f"spec.arms[{index}].url: {one_server(first, second)}")


async def require_route(url: str, engine: str, key: str | None) -> None:
    """A running server that lacks its engine's health route will not get it by waiting."""
    await require_listener(url)
    base = AttachedServer(url).url
    async with TimingClient(base, _ROUTE_SECONDS, key) as client:
        endpoint = Endpoint(client, ENGINES[engine])
        error, status = await endpoint.health_error(), endpoint.health_status or 0
    if 400 <= status < 500 and status not in _NOT_LASTING:
        path = urlsplit(base).path
        advice = f"if {path} is a route of the API, leave it out; otherwise check" if path else "check the port, and"
        raise CouldNotRun(f"{url}: {error}; {advice} that the server's engine is {engine}")


async def _with_its_model(server: Server, key: str | None) -> Server:
    if server.model or not server.url:
        return server
    async with TimingClient(AttachedServer(server.url).url, _ROUTE_SECONDS, key) as client:
        endpoint = Endpoint(client, ENGINES[server.engine])
        if await endpoint.health_error():
            raise CouldNotRun(
                f"{server.url}: is not ready to say which model it serves by default; name a model in each arm"
            )
        return server.model_copy(update={"model": (await endpoint.engine.identify(endpoint.ask)).model})


async def _is_one_address(first: str, second: str) -> bool:
    one, other = address_of(first), address_of(second)
    if (one.port, one.path) != (other.port, other.path):
        return False
    if one.host == other.host:
        return True
    hosts = {one.host, other.host}
    found = [await _resolve(host) for host in hosts]
    # Two names of one address may be two servers behind an ingress. A bare address or this machine's name is not.
    is_direct = any(
        host in (THIS_MACHINE, socket.gethostname().lower()) or not host.rpartition(".")[2][:1].isalpha() or ":" in host
        for host in hosts
    )
    return is_direct and bool(found[0] & found[1])


async def _resolve(host: str) -> set[str]:
    try:
        entries = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return {host}
    return {THIS_MACHINE if _is_own(entry[0], str(entry[4][0])) else host_of(str(entry[4][0])) for entry in entries}


def _is_own(family: socket.AddressFamily, address: str) -> bool:
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False
