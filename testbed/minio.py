"""A real MinIO server with test credentials and one bucket. It can be stopped and started again on
the same port and data, to test outages of the store."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from testbed import tools
from testbed.errors import TestbedError
from testbed.processes import succeeds, wait_until

BUCKET = "parity"
ACCESS_KEY = "parity-test"
SECRET_KEY = "parity-test-secret"
REGION = "us-east-1"

# A program, so that it can run in the server's network namespace. Unlike /live and /ready,
# /cluster answers 200 only once the server accepts writes.
_PROBE = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], timeout=2)
connection.request("GET", "/minio/health/cluster")
sys.exit(connection.getresponse().status != 200)
"""


class _Server:
    def __init__(self, directory: Path, address: str, enter: Sequence[str]) -> None:
        self._directory = directory
        self._address = address
        self._enter = enter
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process and self._process.poll() is None:
            return
        program = tools.bin_dir("minio") / "minio"
        log = self._directory / "minio.log"
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self._directory),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_CI_CD": "on",  # do not reserve a production server's buffers
        }
        command = [*self._enter, str(program), "server", "--address", self._address]
        with log.open("ab") as output:
            self._process = process = subprocess.Popen(
                [*command, str(self._directory / "data")],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def ready() -> bool:
            if process.poll() is not None:
                raise TestbedError(f"MinIO exited while starting:\n{log.read_text()[-2000:]}")
            return succeeds(*self._enter, sys.executable, "-IS", "-c", _PROBE, self._address)

        wait_until(ready, f"MinIO on {self._address}; see {log}", 60)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


@dataclass(frozen=True)
class Minio:
    endpoint: str
    bucket: str
    access_key: str
    secret_key: str
    _server: _Server = field(repr=False, compare=False)

    @property
    def env(self) -> dict[str, str]:
        """The variables that point an S3 client at this server."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
        }

    def stop(self) -> None:
        """Kill the server, as a crash would."""
        self._server.stop()

    def start(self) -> None:
        """Bring the server back, and return once it accepts writes."""
        self._server.start()


@contextmanager
def minio(directory: Path, host: str = "127.0.0.1", enter: Sequence[str] = ()) -> Iterator[Minio]:
    """Serve `directory` on a free port of `host`.

    `enter` is a command prefix, such as `Cluster.enter(node)`, that must exec what follows it.
    """
    directory = directory.resolve()
    # On a single drive, a top-level directory is a bucket.
    (directory / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1" if enter else host, 0))
        address = f"{host}:{reservation.getsockname()[1]}"
    server = _Server(directory, address, enter)
    try:
        server.start()
        yield Minio(f"http://{address}", BUCKET, ACCESS_KEY, SECRET_KEY, server)
    finally:
        server.stop()
