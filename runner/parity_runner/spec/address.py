"""A running server's address, however it is spelt."""

import ipaddress
import posixpath
import re
import socket
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from parity_runner.base.ports import port_of

API_ROUTE = re.compile(
    r"/(v1/(models|(chat/)?completions|embeddings|responses|messages|rerank|score|audio/\w+)|api/(generate|tags))/*$",
    re.IGNORECASE,
)
"""A route of OpenAI's API or of Ollama's, which cannot be a gateway's prefix."""
THIS_MACHINE = "localhost"


class ServerAddress(NamedTuple):
    host: str
    port: int
    path: str


def address_of(url: str) -> ServerAddress:
    """Equal for two spellings of one address. Raises ValueError for a bad port or IPv6 address."""
    parts = urlsplit(url)
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/")).rstrip("/").removesuffix("/v1")
    return ServerAddress(host_of(parts.hostname or ""), port_of(parts.scheme, parts.port), path)


def host_of(name: str) -> str:
    name = name.lower().rstrip(".")
    # The resolver also takes 127.1 and 0x7f000001.
    with suppress(OSError):
        name = socket.inet_ntoa(socket.inet_aton(name))
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name
    address = getattr(address, "ipv4_mapped", None) or address
    return THIS_MACHINE if address.is_loopback or address.is_unspecified else str(address)
