"""A real Prometheus that scrapes given addresses, for as long as a test needs it."""

import json
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from testbed import tools
from testbed.errors import TestbedError
from testbed.processes import wait_until


@dataclass(frozen=True)
class Prometheus:
    url: str

    def __call__(self, expression: str) -> list[Any]:
        """The result of an instant query."""
        return list(self.get("query", {"query": expression})["result"])

    def get(self, path: str, parameters: dict[str, str | float]) -> Any:
        # This is plain HTTP, and loading the certificates would take longer than the query.
        reply = httpx.get(f"{self.url}/api/v1/{path}", params=parameters, trust_env=False, verify=False)
        if reply.status_code in (httpx.codes.BAD_REQUEST, httpx.codes.UNPROCESSABLE_ENTITY):
            raise TestbedError(f"Prometheus refused {parameters}: {reply.json()['error']}")
        return reply.raise_for_status().json()["data"]


@contextmanager
def prometheus(directory: Path, targets: Sequence[str]) -> Iterator[Prometheus]:
    """Yields once every target has been scraped."""
    job = {"job_name": "parity", "honor_labels": True, "static_configs": [{"targets": list(targets)}]}
    (config := directory / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]})
    )
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reservation.getsockname()[1]}"

    query = Prometheus(f"http://{address}")

    def scraped() -> bool:
        with suppress(httpx.HTTPError):
            return len(query("up == 1")) == len(targets)
        return False

    command = [
        str(tools.bin_dir("prometheus") / "prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={directory / 'tsdb'}",
        f"--web.listen-address={address}",
    ]
    with (directory / "prometheus.log").open("wb") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            wait_until(scraped, f"Prometheus to scrape {targets}; see {log.name}", 60)
            yield query
        finally:
            process.kill()
