"""Many streams at once, from a shell whose limit on open files is too low for them."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.experiments import OUTPUT_TOKENS, clock_server, experiment, timed_outputs, written
from benchmarks.metering import PARITY, metered
from benchmarks.table import Row

_STREAMS = 1024
_SOFT_LIMIT = 256


def rows() -> list[Row]:
    with clock_server() as port, TemporaryDirectory() as scratch:
        directory = Path(scratch)
        file = written(experiment({"url": f"http://127.0.0.1:{port}"}, concurrency=[_STREAMS]), directory)
        limited = ("sh", "-c", f'ulimit -Sn {_SOFT_LIMIT} && exec "$@"', "sh")
        cost = metered(*limited, PARITY, "run", file, "--out", directory / "out", "--json", statuses=(0, 1, 3))
        outputs = timed_outputs(directory / "out")
    (cell,) = json.loads(cost.stdout)["cells"]
    whole = sum(len(each.event_times or ()) == OUTPUT_TOKENS and not each.error for each in outputs)
    reached = min(block["timedConcurrency"] or 0 for block in cell["perBlock"])
    measured = (
        f"{reached:,} reached in each block; {whole:,} of {2 * _STREAMS:,} complete; "
        f"the client's worst lag {cell['clientLagSeconds'] * 1000:.0f} ms; "
        f"client-bound: {', '.join(cell['clientBound']) or 'no'}"
    )
    met = (reached, whole, cell["outputs"]["mismatches"]) == (_STREAMS, 2 * _STREAMS, 0)
    return [Row(f"{_STREAMS:,} streams at once", measured, "All reached, nothing dropped", met)]
