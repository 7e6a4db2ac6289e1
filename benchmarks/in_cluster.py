"""Runs a benchmark's `measure()` inside a test cluster of one node, and brings its rows out."""

import json
import os
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.table import Row
from testbed import cluster, images
from testbed.errors import TestbedError
from testbed.state import VARIABLE


def rows_of(module: str, what: str) -> list[Row]:
    if VARIABLE in os.environ:
        return list(import_module(module).measure())
    if reason := cluster.unavailable():
        return [Row(what, f"not measured: {reason}")]
    with tempfile.NamedTemporaryFile("r") as rows:
        command = [sys.executable, "-m", "benchmarks.in_cluster", module, rows.name]
        if status := cluster.run(command, nodes=1, images=[images.product_image()]):
            raise TestbedError(f"{module} exited with status {status}")
        return [Row(**each) for each in json.load(rows)]


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps([asdict(row) for row in import_module(sys.argv[1]).measure()]))
