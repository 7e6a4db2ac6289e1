"""The real vLLM in float32, where a batch changes log-probs and no token."""

import httpx
import pytest

from parity_runner.engines.vllm import Vllm
from testbed.engines import llama, vllm
from tests.real import probes, shapes, trials
from tests.real.trials import ATTACHED
from tests.support.cli import COULD_NOT_RUN
from tests.support.softmax import paths_of


@pytest.fixture(scope="module")
def url(start):
    flags = (
        f"--dtype float32 --max-num-batched-tokens {trials.CHUNK} --max-num-seqs 32"
        " --enable-auto-tool-choice --tool-call-parser hermes"
        # A model of four layers would fill its JSON with white space.
        ' --structured-outputs-config {"backend":"xgrammar","disable_any_whitespace":true}'
    )
    env = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ENFORCE_STRICT_TOOL_CALLING": "0"}
    return start(vllm.launch(trials.LAYERS).adding(*flags.split(), **env))


@pytest.fixture(scope="module")
def scripted(start_scripted):
    return start_scripted("vllm", VLLM_SERVER_DEV_MODE="1")


def test_our_kernels_decode_what_transformers_does(url):
    body = {"prompt": trials.KNOWN_PROMPT, "max_tokens": 12, "temperature": 0, "return_token_ids": True}
    reply = httpx.post(f"{url}/v1/completions", json=body, timeout=300, trust_env=False).json()

    assert reply["choices"][0]["token_ids"] == trials.KNOWN_TOKENS


@pytest.mark.parametrize("name", trials.SOUND)
def test_a_workload_passes(lab, url, name):
    trials.run(lab, "vllm", url, trials.SOUND[name]).assert_verdict("Pass", also=ATTACHED)


@pytest.mark.thorough
def test_a_log_a_conversation_and_a_trace_pass(lab, url):
    trials.traffic_passes(lab, "vllm", url)


def test_answers_are_as_good_under_load(lab, url):
    result = trials.run(lab, "vllm", url, trials.quiz(lab.directory, url))

    result.assert_verdict("Pass", also=ATTACHED)
    assert result.cell(concurrency=2)["scores"]["answer"] == {"passed": 8, "total": 8}


def test_prefill_and_decode_round_differently(lab, url):
    trials.run(lab, "vllm", url, trials.RESCORED).assert_verdict("Fail", "PrefillDecodeDiffer", also=ATTACHED)


def test_rounding_passes_and_damage_does_not(lab, url):
    trials.rounding_passes_and_damage_does_not(lab, "vllm", url)


@pytest.mark.thorough
def test_it_is_measured_against_a_bundle_of_llama_server(lab, url, start):
    """The cut-down GGUF file has an output layer of its own, so the two are near and not alike."""
    reference = lab.directory / "llama"
    trials.run(lab, "llama.cpp", start(llama.launch(trials.LAYERS)), trials.DISTANCE, out=reference)
    workload = {"distance": {"reference": str(reference), "concurrency": [2]}}
    result = trials.run(lab, "vllm", url, workload, gates={"maxDistance": {"kl": 0.5}})

    assert result.json["verdict"] == "Pass", result.findings()
    scored = paths_of(result, "a")["prefill", False]
    assert (scored["tokens"], scored["kl"]["low"] > 0) == (48, True)


def test_check_finds_that_log_probs_depend_on_the_batch_and_a_plain_script_agrees(lab, url):
    trials.check_finds_batch_dependence("vllm", url, lab.bundle)


def test_the_default_prefixes_pass_with_blocks_of_128_and_name_those_that_cannot_hit(lab, url):
    # A hit ends where a chunk of the reference does, so even log-probs are equal.
    workload = {"cacheHit": {"outputTokens": 8}, "compare": ["tokens", "logprobs"]}
    result = trials.run(lab, "vllm", url, workload, prefixCache="Reset")

    result.assert_verdict("Pass", also=(*ATTACHED, "NotExercised"))
    (shorter,) = result.findings("NotExercised")
    assert all(words in shorter["message"] for words in ("w/prefix64", "w/prefix100", "128"))


def test_a_prefix_below_the_block_size_is_named_with_it(lab, url):
    result = trials.run(lab, "vllm", url, {"cacheHit": {"prefixTokens": [64], "outputTokens": 12}})

    assert result.json["verdict"] == "Inconclusive"
    (finding,) = (each for each in result.findings() if each["gating"])
    assert "128" in finding["message"]
    assert result.cell()["id"] in finding["message"]


def test_a_prompt_beyond_the_context_is_refused_in_the_servers_words(lab, url):
    result = trials.run(lab, "vllm", url, {"matrix": {"inputTokens": [2100], "concurrency": [2]}})

    result.assert_error(COULD_NOT_RUN, "maximum context length is 2048")


@pytest.mark.parametrize("probe", probes.VLLM)
def test_the_scripted_reply_has_the_real_shape(url, scripted, probe):
    assert shapes.differences(url, scripted, probes.VLLM[probe], probes.VLLM_UNREAD) == []


def test_the_scripted_metrics_are_real_ones(url, scripted):
    read = (Vllm.running_gauge, Vllm.hit_counter, Vllm.preemption_counter, "vllm:cache_config_info")

    assert shapes.metric_differences(url, scripted, read) == []
