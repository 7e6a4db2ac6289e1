"""Card time per block: the RNGD study's matrix beside the released commit, and large weights."""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.experiments import CLOCK_SERVER, experiment, write_weights, written
from benchmarks.metering import PARITY, metered
from benchmarks.table import Row
from parity_runner import api
from parity_runner.bundle.reader import read_attempts
from parity_runner.bundle.store import Store
from parity_runner.formats.records import WaveRecord
from testbed.compatibility import released
from tests.support.specs import server

_STUDY = {"inputTokens": [128, 512, 2048, 8192], "outputTokens": [32, 128], "concurrency": [1, 4, 16]}
_MAX_SHARE = 0.65
_MAX_LOST_SECONDS = 5


def rows() -> list[Row]:
    return [*_study(), _weights()]


def _busy(waves: Iterable[WaveRecord]) -> float:
    return sum(max(each.ended for each in w.outputs) - min(each.sent for each in w.outputs) for w in waves)


def _waves(bundle: Path) -> list[WaveRecord]:
    return [wave for attempt in read_attempts(Store(str(bundle))) for wave in attempt.waves()]


def _study() -> Iterator[Row]:
    what = "Time that the RNGD study's matrix keeps a server busy"
    if cause := released.unavailable():
        yield Row(what, f"not measured: {cause}")
        return
    paced = server("vllm", "--paced", "--step-ms=1", "--chunk=512", "--no-enable-prefix-caching")
    with TemporaryDirectory() as scratch:
        file, old, new = (
            written(experiment(paced, 1, **_STUDY), Path(scratch)),
            Path(scratch, "old"),
            Path(scratch, "new"),
        )
        earlier = {"PYTHONPATH": str(released.packages())}
        metered(sys.executable, "-m", "parity_runner", "run", file, "--out", old, env=earlier)
        metered(PARITY, "run", file, "--out", new)
        before, now = _waves(old), _waves(new)
        checks = [api.read_summary(each).totals.checks for each in (old, new)]
    share, least = _busy(now) / _busy(before), _busy(each for each in now if each.cell or each.role == "before")
    yield Row(
        what,
        f"{_busy(now):.1f} s, which is {share:.2f} of the first release's {_busy(before):.1f} s, with {checks[1]:,} "
        f"checks against {checks[0]:,}; {_busy(now) / least:.2f} times the load and one reference of each request",
        f"{_MAX_SHARE} of it, with the same checks",
        share <= _MAX_SHARE and checks[0] == checks[1],
    )


def _weights() -> Row:
    with TemporaryDirectory() as scratch:
        write_weights(weights := Path(scratch, "weights"))
        document = experiment({"command": [*CLOCK_SERVER, "$(PORT)"], "hashPaths": [str(weights)]}, 2, concurrency=[4])
        metered(PARITY, "run", written(document, Path(scratch)), "--out", bundle := Path(scratch, "out"))
        attempts = read_attempts(Store(str(bundle)))
        times = [datetime.fromisoformat(attempts[0].claim.started_at)]
        times += (datetime.fromisoformat(each.end.ended_at) for each in attempts if each.end)
        spans = ((end - start).total_seconds() for start, end in pairwise(times))
        first, *later = (span - _busy(each.waves()) for span, each in zip(spans, attempts, strict=True))
    return Row(
        "Device time lost per block, locally, with 4 GB of weights",
        f"{max(later):.1f} s at most, after {first:.1f} s in the first",
        f"{_MAX_LOST_SECONDS} s",
        max(later) <= _MAX_LOST_SECONDS,
    )
