"""The client's own delays are recorded, and are never blamed on the server."""

import asyncio
import gc
import json
import time

import pytest

from parity_runner.bundle.store import Store
from parity_runner.client.lag import Lag, watch_event_loop
from parity_runner.sealing.seal import seal
from tests.support.lab import Lab
from tests.support.specs import arm, experiment


def test_a_blocked_loop_is_noted_and_no_garbage_is_collected_meanwhile():
    async def blocked(lag):
        with watch_event_loop(lag, origin := time.perf_counter()):
            await asyncio.sleep(0.02)
            time.sleep(0.1)
            stamp = time.perf_counter() - origin
            await asyncio.sleep(0.02)
            return stamp, gc.isenabled()

    stamp, collecting = asyncio.run(blocked(lag := Lag()))

    assert lag.worst >= 0.085
    assert any(begin <= stamp - 0.085 and stamp <= end for begin, end in lag.stalls)
    assert (collecting, gc.isenabled()) == (False, True)


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("paired")) as lab:
        result = lab.run(experiment(arm("a"), arm("b"), gates={"maxSlowdown": 0.05}))
        assert result.cell("a")["clientLagSeconds"] >= 0
        yield lab.bundle


def resealed(bundle, seconds, stalled):
    """With each arm's streams ending after its `seconds`, the last half second of `stalled`'s in a stall."""
    for file in bundle.rglob("records-*.jsonl"):
        own = file.parent.parent.name[-1]
        waves = [json.loads(line) for line in file.read_text().splitlines()]
        for wave in (wave for wave in waves if wave["role"] == "timed"):
            begun = wave["outputs"][0]["sent"]
            wave["stalls"] = [[begun + seconds[own] - 0.5, begun + seconds[own]]] * (own == stalled)
            for output in wave["outputs"]:
                output |= {"sent": begun, "ended": begun + seconds[own]}
        file.write_text("".join(json.dumps(wave) + "\n" for wave in waves))
    (bundle / "manifest.json").unlink()
    return seal(Store(str(bundle)), None).summary


@pytest.mark.parametrize(
    ("seconds", "stalled", "reasons"),
    [
        ({"a": 4, "b": 4.5}, None, ["Slower"]),
        ({"a": 4, "b": 4.5}, "b", ["TimingUnresolved"]),
        ({"a": 4.5, "b": 4.5}, None, []),
        ({"a": 4.5, "b": 4.5}, "a", ["TimingUnresolved"]),
        ({"a": 4, "b": 8}, "b", ["Slower"]),
    ],
)
def test_a_stall_neither_fails_an_arm_nor_lets_one_pass(paired, seconds, stalled, reasons):
    summary = resealed(paired, seconds, stalled)

    assert summary.reasons == reasons
    assert [cell.arm for cell in summary.cells if "latency" in cell.client_bound] == [stalled] * bool(stalled)
    assert any("client-bound" in caveat for caveat in summary.caveats) == bool(stalled)
