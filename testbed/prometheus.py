"""A real Prometheus that scrapes given addresses, for as long as a test needs it."""

import json
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from testbed import tools
from testbed.processes import wait_until


@contextmanager
def prometheus(directory: Path, targets: Sequence[str]) -> Iterator[Callable[[str], list[Any]]]:
    """Yields a function that runs an instant query, once every target has been scraped."""
    job = {"job_name": "parity", "honor_labels": True, "static_configs": [{"targets": list(targets)}]}
    (config := directory / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]})
    )
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reservation.getsockname()[1]}"

    def query(expression: str) -> list[Any]:
        reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False)
        return list(reply.raise_for_status().json()["data"]["result"])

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
