"""Settings that are known to spoil an experiment."""

import json

import pytest

from parity_runner.loader.load import load, parse
from parity_runner.report.plan import plan_warnings
from testbed.images import CHECKOUT
from tests.support.specs import experiment, matrix

DETERMINISTIC = "--enable-deterministic-inference"
TRITON = f"{DETERMINISTIC} --attention-backend triton"
SAMPLED, LARGE = matrix(sampling={"temperature": 0.7}), matrix(outputs=(1024,), concurrency=(256,))


@pytest.mark.parametrize(
    ("flags", "workload", "alignment", "words"),
    [
        ("", SAMPLED, None, "ignores the seed"),
        (DETERMINISTIC, SAMPLED, None, None),
        ("", {"name": "w", "sampling": {"temperature": 0.7}, "structured": {}}, None, None),
        (f"{TRITON} --chunked-prefill-size 2048", matrix(), None, "never schedules"),
        (f"{DETERMINISTIC} --attention-backend=flashinfer --chunked-prefill-size=128", matrix(), None, "never sched"),
        (f"{TRITON} --chunked-prefill-size 2048", matrix(), "2048", None),
        (f"{TRITON} --chunked-prefill-size 2048 --chunked-prefill-size 4096", matrix(), None, None),
        (f"{TRITON} --chunked-prefill-size -1", matrix(), None, None),
        (f"{TRITON} --prefill-attention-backend fa3 --chunked-prefill-size 2048", matrix(), None, None),
        ("--attention-backend triton --chunked-prefill-size 2048", matrix(), None, None),
        ("", LARGE, None, "1.5 GiB of the runner's memory"),
        ("--incremental-streaming-output", LARGE, None, None),
    ],
)
def test_sglang(flags, workload, alignment, words):
    env = [{"name": "SGLANG_TRITON_PREFILL_TRUNCATION_ALIGN_SIZE", "value": alignment}] if alignment else []
    server = {"engine": "sglang", "command": ["serve", "$(PORT)"], "args": flags.split(), "env": env}
    document = experiment({"name": "a"}, {"name": "b"}, server=server, workloads=[workload])

    warnings = plan_warnings(parse(json.dumps(document).encode(), "x").spec)

    assert [words in warning for warning in warnings] == [True] * bool(words)


def test_two_builds_need_an_fxb_each():
    (warning,) = load(str(CHECKOUT / "tests/compatibility/specs/nightly.yaml")).cluster_warnings

    assert "two builds with one FXB" in warning
    assert load(str(CHECKOUT / "examples/nightly.yaml")).cluster_warnings == ()
