"""A proxy on loopback that does to a server's replies what gateways do, and a private CA for it."""

import gzip
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

EARLY_HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n"
REDIRECT = (
    b"HTTP/1.1 307 Temporary Redirect\r\nLocation: http://127.0.0.1:1/there?key=hunter2\r\nContent-Length: 0\r\n\r\n"
)


def certificate(directory, name="localhost", days=1):
    """A server's context, and the file to trust for it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(2), now + timedelta(days))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, public, private = serialization.Encoding.PEM, directory / "ca.pem", directory / "key.pem"
    public.write_bytes(signed.public_bytes(pem))
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return context, str(public)


@contextmanager
def proxy(upstream, habit=None, *, tls=None):
    """`habit` is hints, gzip, redirect, or redirect-generations."""

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(OSError):
                super().handle()

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if habit == "redirect" or (habit == "redirect-generations" and "completion" in self.path):
                self.wfile.write(REDIRECT)
                return
            with closing(HTTPConnection(urlsplit(upstream).netloc)) as connection:
                connection.request(self.command, self.path, body or None, dict(self.headers))
                reply = connection.getresponse()
                self.wfile.write(EARLY_HINTS * (habit == "hints") + b"HTTP/1.1 %d -\r\n" % reply.status)
                if habit == "gzip":
                    self.wfile.write(b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(reply.read()))
                    return
                self.wfile.write(b"\r\n")
                while data := reply.read1():
                    self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"{'https' if tls else 'http'}://localhost:{server.server_port}"
        finally:
            server.shutdown()
