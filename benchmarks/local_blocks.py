"""The time that a local run holds the device and does nothing with it.

Each block's server logs how long its own start took, and its records give the time in which a request was in flight.
All else of the whole command is lost: the runner's start, probes, the pauses between waves, storing and sealing.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.experiments import CLOCK_SERVER, experiment, written
from benchmarks.metering import PARITY, metered
from benchmarks.table import Row
from parity_runner.bundle.reader import read_attempts
from parity_runner.bundle.store import Store

_MAX_SECONDS = 1


def rows() -> list[Row]:
    document = experiment({"command": [*CLOCK_SERVER, "$(PORT)"]}, 2, concurrency=[1, 16], outputTokens=[16])
    with TemporaryDirectory() as scratch:
        bundle = Path(scratch, "out")
        cost = metered(PARITY, "run", written(document, Path(scratch)), "--out", bundle)
        starts = [float(log.read_text().split()[1]) for log in bundle.rglob("server.log")]
        waves = [wave.outputs for attempt in read_attempts(Store(str(bundle))) for wave in attempt.waves()]
    serving = sum(max(each.ended for each in wave) - min(each.sent for each in wave) for wave in waves)
    lost = (cost.seconds - sum(starts) - serving) / len(starts)
    return [Row("Device time lost per block, locally", f"{lost:.2f} s", f"{_MAX_SECONDS} s", lost <= _MAX_SECONDS)]
