"""Whom the client trusts, and why a connection with or without TLS can never work."""

import asyncio
import functools
import os
import re
import ssl
from contextlib import closing, suppress

import httpx

from parity_runner.base.ports import port_of

_PROBE_SECONDS = 3.0
_WRONG_NAME = (62, 64)
_OUT_OF_DATE = (9, 10)
"""OpenSSL's verification codes."""
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG", "UNKNOWN_PROTOCOL")
_SPEAKS_HTTP = "the server does not speak TLS on this port; write http:// in place of https://"
_SPEAKS_HTTPS = (
    "the server speaks TLS on this port; write https:// in place of http://, or start the server without TLS"
)


@functools.cache
def trust() -> ssl.SSLContext:
    """OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR."""
    return ssl.create_default_context()


def lasting_cause(error: BaseException | None, host: str) -> str | None:
    """None for an error that may pass, such as a handshake that a proxy cuts while its server loads."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return _certificate_cause(error, host)
    reason = str(error.reason) if isinstance(error, ssl.SSLError) and hasattr(error, "reason") else ""
    if reason in _NOT_TLS:
        return _SPEAKS_HTTP
    if "CERTIFICATE" in reason:
        return "the server wants a client certificate, which cannot be given; use an address that needs none"
    if re.search("HANDSHAKE_FAILURE|PROTOCOL|UNRECOGNIZED_NAME", reason):
        return f"the TLS handshake failed ({reason}); check the host name, and that the server offers TLS 1.2 or later"
    return None


def _certificate_cause(error: ssl.SSLCertVerificationError, host: str) -> str:
    if error.verify_code in _WRONG_NAME:
        return f"the server's certificate is not for the host name {host}; use a name that it lists"
    if error.verify_code in _OUT_OF_DATE:
        return f"the server's {error.verify_message}; renew it, or check this machine's clock"
    file = os.environ.get("SSL_CERT_FILE")
    if file and not os.access(file, os.R_OK):
        advice = f"SSL_CERT_FILE names {file}, which cannot be read; fix that"
    else:
        advice = "for a private CA, set SSL_CERT_FILE to a PEM file that holds its certificate"
    return f"the server's certificate is not trusted ({error.verify_message}); {advice}"


async def wrong_scheme(url: httpx.URL) -> str | None:
    """Tries the other scheme, since many servers answer the wrong one with silence. It sends no key."""
    # A TLS alert, a refused connection and a time-out are all OSErrors.
    with suppress(OSError):
        async with asyncio.timeout(_PROBE_SECONDS):
            if url.scheme == "https":
                return _SPEAKS_HTTP if await _answers_plainly(url) else None
            with suppress(ssl.SSLCertVerificationError):
                _, writer = await asyncio.open_connection(url.host, port_of(url.scheme, url.port), ssl=trust())
                writer.transport.abort()
            return _SPEAKS_HTTPS
    return None


async def _answers_plainly(url: httpx.URL) -> bool:
    reader, writer = await asyncio.open_connection(url.host, port_of(url.scheme, url.port))
    with closing(writer):
        writer.write(b"GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n" % url.netloc)
        # Some TLS servers answer plain HTTP with a 400.
        return bool(re.match(rb"HTTP/1\.[01] (?!400)", await reader.read(64)))
