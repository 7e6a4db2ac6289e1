"""The real vLLM under the fuzzer, on the miniature: four real layers would take several times as long."""

import json

import httpx
import pytest

from parity_runner import api
from parity_runner.engines.metrics import MetricsPage
from testbed.engines import vllm
from tests.real.trials import ROUNDING
from tests.support.bundles import records
from tests.support.specs import experiment

SMALL_POOL = "--dtype float32 --block-size 32 --max-model-len 512 --num-gpu-blocks-override 24"


@pytest.mark.thorough
def test_preemption_cancelling_and_two_adapters_are_shown_and_its_metrics_agree(lab, start):
    url = start(vllm.launch_miniature().adding(*SMALL_POOL.split()))
    # The pool is so small that the cancels' batches overflow it. Whether the fuzzer's adapters share a step depends on
    # the machine's speed, so a file puts them side by side too.
    rows = [{"model": name, "prompt": "A river is", "max_tokens": 64} for name in vllm.ADAPTERS]
    (lab.directory / "pair.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pair = {"dataset": {"file": "pair.jsonl"}, "concurrency": [2], "repeats": 3}
    workloads = [{"name": "w", "fuzz": {"requests": 320}}, {"name": "pair", "traffic": pair}]
    spec = experiment({"name": "a", "url": url}, server={"engine": "vllm"}, workloads=workloads, gates=ROUNDING)
    summary = api.run(api.load(lab.write(spec)), lab.bundle)

    assert summary.verdict == "Pass", summary.findings
    shown = {each.feature: each.detail for each in summary.arms[0].exercised if each.shown}
    assert shown.keys() >= {"preemption", "cancelling", "adapters"}
    assert all(name in shown["adapters"] for name in vllm.ADAPTERS)

    metrics, waves = MetricsPage(httpx.get(f"{url}/metrics", trust_env=False).text), records(lab.bundle)
    assert metrics.total("vllm:num_preemptions_total") == sum(each.get("preemptions", 0) for each in waves) > 0
    together = (labels["running_lora_adapters"].split(",") for labels, _ in metrics.samples("vllm:lora_requests_info"))
    assert sorted(vllm.ADAPTERS) in map(sorted, together)
    # Its count of aborts leaves out clients that hang up. Their tokens belong to no finished request.
    assert metrics.total("vllm:generation_tokens_total") > metrics.total("vllm:request_generation_tokens_sum")
