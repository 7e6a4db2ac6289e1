"""The real llama-server, beside its imitation and beside a plain script. tests/llama has its workloads."""

import json

import pytest

from parity_runner.engines.llama_cpp import LlamaCpp
from testbed.engines import llama
from testbed.model import PRECISIONS
from tests.real import probes, shapes, trials
from tests.support.softmax import distance_of, paths_of
from tests.support.specs import experiment

# With a unified KV cache, what an idle slot left behind would change even a lone request.
SLOTS = ("--ctx-size", "1024", "--parallel", "4", "--no-kv-unified")


@pytest.fixture(scope="module")
def url(start):
    return start(llama.launch(2).adding(*SLOTS))


@pytest.fixture(scope="module")
def scripted(start_scripted):
    return start_scripted("llama.cpp")


@pytest.mark.thorough
def test_a_plain_script_agrees_that_log_probs_depend_on_the_batch(lab, url):
    workload = {"matrix": {"inputTokens": [24], "outputTokens": [32], "concurrency": [4], "repeats": 2}}
    result = trials.run(lab, "llama.cpp", url, workload | {"compare": ["tokens", "logprobs"]})

    assert (result.json["verdict"], result.json["reasons"]) == ("Fail", ["BatchDependent"]), result.findings()
    trials.confirm("llama.cpp", url, lab.bundle)


def test_quantizations_come_out_in_order(lab):
    arms = [{"name": each, **llama.launch(2, each).adding("-np", "2", "-c", "256").as_spec()} for each in PRECISIONS]
    gates = {"maxDistance": {"kl": 0.2}}
    workloads = [{"name": "w", "distance": trials.DISTANCE["distance"] | {"outputTokens": 8, "concurrency": [1]}}]
    result = lab.run(experiment(*arms, server={"engine": "llama.cpp"}, workloads=workloads, gates=gates))

    near, far = (distance_of(result, each) for each in PRECISIONS[1:])
    assert 0 == near["floor"]["kl"]["high"] < near["kl"]["low"] < near["kl"]["high"] < far["kl"]["low"]
    assert [(each["reason"], each["arm"]) for each in result.findings() if each["gating"]] == [("TooFar", "Q4_0")]


def test_a_wrong_chat_template_fails_where_completions_agree(lab):
    completion = {"url": "/v1/completions", "body": {"prompt": trials.KNOWN_PROMPT}}
    chats = ({"url": "/v1/chat/completions", "body": trials.chat(f"Name a {each}.")} for each in ("river", "colour"))
    rows = [{"custom_id": str(at), "method": "POST", **row} for at, row in enumerate((completion, *chats))]
    (lab.directory / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    right = llama.launch(2).adding("-np", "1", "-c", "256")
    wrong = right.adding("--no-jinja", "--chat-template", "zephyr")
    arms = [{"name": "right", **right.as_spec()}, {"name": "wrong", **wrong.as_spec()}]
    workload = {"name": "w", "traffic": {"dataset": {"file": "log.jsonl"}, "maxTokens": 8, "concurrency": [1]}}
    result = lab.run(experiment(*arms, server={"engine": "llama.cpp"}, workloads=[workload]))

    assert (result.json["verdict"], result.json["reasons"]) == ("Fail", ["ArmsDiffer"]), result.findings()
    assert {each["request"] for each in result.json["mismatches"]} == {"w/line2", "w/line3"}


@pytest.fixture(scope="module")
def adapted(start):
    return start(llama.launch(2).adding(*SLOTS, *llama.adapter_flags(2)))


@pytest.mark.parametrize("name", ["stop_string", "stream_end", "usage_of_choices", "adapter_cache"])
def test_an_example_shows_its_finding(adapted, name):
    trials.shows_its_finding(f"llama_{name}", adapted)


@pytest.mark.thorough
def test_korean_is_scored_without_a_crash(lab, start):
    """The whole model, since a cut-down one writes only ASCII. It spells most syllables in several tokens."""
    texts = ["서울 (1), 서울 (2), 서울 (3),", "네 1. 네 2. 네 3."]
    workload = {"prompts": {"texts": texts}, "distance": {"outputTokens": 12, "concurrency": [2]}}
    result = trials.run(lab, "llama.cpp", start(llama.launch().adding("-np", "2", "-c", "256")), workload)

    assert result.json["totals"]["errors"] == 0, result.findings()
    forced = paths_of(result, "a")["forced decode", False]
    assert forced["leftOut"] > 0 < forced["tokens"]


@pytest.mark.parametrize("probe", probes.LLAMA)
def test_the_scripted_reply_has_the_real_shape(url, scripted, probe):
    assert shapes.differences(url, scripted, probes.LLAMA[probe], probes.LLAMA_UNREAD) == []


def test_the_scripted_metrics_are_real_ones(url, scripted):
    assert shapes.metric_differences(url, scripted, [LlamaCpp.running_gauge]) == []
