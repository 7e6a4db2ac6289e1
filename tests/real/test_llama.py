"""The real llama-server, beside its imitation and beside a plain script. tests/llama has its workloads."""

import pytest

from parity_runner.engines.llama_cpp import LlamaCpp
from testbed.engines import llama
from tests.real import probes, shapes, trials


@pytest.fixture(scope="module")
def url(start):
    # With a unified KV cache, what an idle slot left behind would change even a lone request.
    return start(llama.launch(2).adding("--ctx-size", "1024", "--parallel", "4", "--no-kv-unified"))


@pytest.fixture(scope="module")
def scripted(start_scripted):
    return start_scripted("llama.cpp")


def test_a_plain_script_agrees_that_log_probs_depend_on_the_batch(lab, url):
    workload = {"matrix": {"inputTokens": [24], "outputTokens": [32], "concurrency": [4], "repeats": 2}}
    result = trials.run(lab, "llama.cpp", url, workload | {"compare": ["tokens", "logprobs"]})

    assert (result.json["verdict"], result.json["reasons"]) == ("Fail", ["BatchDependent"]), result.findings()
    trials.confirm("llama.cpp", url, lab.bundle)


@pytest.mark.parametrize("probe", probes.LLAMA)
def test_the_scripted_reply_has_the_real_shape(url, scripted, probe):
    assert shapes.differences(url, scripted, probes.LLAMA[probe], probes.LLAMA_UNREAD) == []


def test_the_scripted_metrics_are_real_ones(url, scripted):
    assert shapes.metric_differences(url, scripted, [LlamaCpp.running_gauge]) == []
