"""The runner's memory over 100,000 requests, and whether such a run goes on after a kill."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.experiments import traffic_experiment
from benchmarks.metering import PARITY, metered
from benchmarks.table import Row
from parity_runner import api
from parity_runner.bundle.reader import read_attempts
from parity_runner.bundle.store import Store
from parity_runner.model.prose import passage
from tests.imitations.serving import serving

_REQUESTS = 100_000
_SENDS_PER_ROW = 10
"""Alone twice, streamed alone, and under load twice, in each of two blocks."""
_KILL_AFTER_FILES = 40
_MAX_MEGABYTES = 300
_MAX_GROWTH = 1.2
_SERVER = ("--step-ms", "0")


def _sent(bundle: Path) -> list[int]:
    """In each attempt."""
    return [sum(len(wave.outputs) for wave in each.waves()) for each in read_attempts(Store(str(bundle)))]


def _kill_midway(command: list[str | Path], bundle: Path) -> None:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and sum(1 for _ in bundle.glob("blocks/*/*/records-*")) < _KILL_AFTER_FILES:
            time.sleep(0.2)
        process.kill()


def _memory_over_time(command: list[str | Path], bundle: Path) -> tuple[list[float], float]:
    """In MB: as it changes while it sends, and the most at any time, sealing included."""
    sending, peak = [], 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, now := watched.memory_info().rss / 1e6)
                if not any(bundle.glob("blocks/*/*/end.json")):
                    sending.append(now)
            time.sleep(0.25)
    return sending, peak


def _fuzzing(directory: Path) -> Row:
    bundle = directory / "fuzz"
    with serving(*_SERVER) as url:
        command: list[str | Path] = [PARITY, "fuzz", url, "--requests", str(_REQUESTS), "--out", bundle]
        _kill_midway(command, bundle)
        sending, peak = _memory_over_time(command, bundle)
    verdict, sent = api.read_summary(bundle).verdict, _sent(bundle)
    middle, end = max(sending[: len(sending) // 2]), max(sending)
    return Row(
        f"`parity fuzz` of {_REQUESTS:,} requests, killed once",
        f"{verdict}; {' and then '.join(f'{each:,}' for each in sent)} requests; {middle:.0f} MB halfway, "
        f"{end:.0f} MB at the end, {peak:.0f} MB with sealing",
        f"Resumes; {_MAX_MEGABYTES} MB; at the end, {_MAX_GROWTH} times the memory of halfway",
        (verdict, len(sent)) == ("Pass", 2)
        and _REQUESTS <= sum(sent) <= 1.02 * _REQUESTS
        and peak <= _MAX_MEGABYTES
        and end <= _MAX_GROWTH * middle,
    )


def _traffic(directory: Path) -> Row:
    rows = (
        {"messages": [{"role": "user", "content": passage(str(number), 40)}], "max_tokens": 16}
        for number in range(_REQUESTS // _SENDS_PER_ROW)
    )
    with serving(*_SERVER) as url:
        file = traffic_experiment(url, rows, directory)
        cost = metered(PARITY, "run", file, "--out", directory / "traffic")
    return Row(
        f"`traffic` with {_REQUESTS // _SENDS_PER_ROW:,} chats of 16 tokens",
        f"{sum(_sent(directory / 'traffic')):,} requests; {cost.megabytes:.0f} MB with sealing",
        f"{_MAX_MEGABYTES} MB",
        cost.megabytes <= _MAX_MEGABYTES,
    )


def rows() -> list[Row]:
    with TemporaryDirectory() as scratch:
        return [_fuzzing(Path(scratch)), _traffic(Path(scratch))]
