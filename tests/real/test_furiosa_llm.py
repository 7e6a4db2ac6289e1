"""furiosa-llm's own HTTP layer and detokenizer, over the testbed's stand-in for its native engine."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from parity_runner import api
from testbed.engines import furiosa
from tests.real import probes, shapes
from tests.real.shapes import Probe
from tests.support.bundles import records
from tests.support.cli import parity
from tests.support.softmax import paths_of
from tests.support.specs import experiment, matrix
from tests.support.workloads import SUMS_CSV, small

CAVEAT = ("DeviceUnproven",)

_ASKED = {"model": "stand-in", "prompt": [504, 3575, 282], "max_tokens": 6, "temperature": 0, "ignore_eos": True}
_WHOLE = _ASKED | {"return_token_ids": True}
_SCORED = _WHOLE | {"logprobs": 2, "return_tokens_as_token_ids": True}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}
_TOO_LONG = {"prompt": [504] * 2100}
PROBES = {
    "health": Probe("/health"),
    "version": Probe("/version"),
    "models": Probe("/v1/models", excerpt=True),
    "tokenize": Probe("/tokenize", {"model": "stand-in", "prompt": "A river."}),
    "detokenize": Probe("/detokenize", {"model": "stand-in", "tokens": [504]}),
    "whole": Probe("/v1/completions", _WHOLE),
    "logprobs": Probe("/v1/completions", _SCORED),
    "logprobs-by-text": Probe("/v1/completions", _WHOLE | {"logprobs": 2}),
    "prompt-logprobs": Probe("/v1/completions", _WHOLE | {"prompt_logprobs": 0}),
    "stream": Probe("/v1/completions", _WHOLE | _STREAM),
    "stream-logprobs": Probe("/v1/completions", _SCORED | _STREAM),
    "too-long": Probe("/v1/completions", _WHOLE | _TOO_LONG),
    "too-long-stream": Probe("/v1/completions", _WHOLE | _STREAM | _TOO_LONG),
    "no-model": Probe("/v1/completions", {"prompt": [504]}),
    "top-k-0": Probe("/v1/completions", _WHOLE | {"top_k": 0}),
    "unknown-route": Probe("/props"),
    **shapes.chat_probes(model="stand-in"),
}
UNREAD = probes.VLLM_UNREAD | {"audio_tokens", "completion_tokens_details"}


@pytest.fixture(scope="module")
def switch(tmp_path_factory):
    return tmp_path_factory.mktemp("fault") / "on"


@pytest.fixture(scope="module")
def sound(start, switch):
    env = {"FURIOSA_SERVER_DEV_MODE": "1", "STAND_IN_FAULT": str(switch)}
    return start(furiosa.launch().adding("--fxb", "/models/tp8.fxb", **env))


@pytest.fixture
def faulty(sound, switch):
    switch.touch()
    yield sound
    switch.unlink()


@pytest.fixture(scope="module")
def scripted(start_scripted):
    return start_scripted("furiosa-llm", FURIOSA_SERVER_DEV_MODE="1")


def at(url, *workloads, compare=("tokens", "text", "logprobs"), **settings):
    server = {"engine": "furiosa-llm", "url": url, **settings}
    return experiment({"name": "a"}, server=server, workloads=list(workloads), compare=list(compare))


def test_it_scores_a_distance_by_prefill(lab, sound):
    workload = {"name": "d", "distance": {"inputTokens": [12], "outputTokens": 12, "sequences": 4}}
    result = lab.run(at(sound, workload))

    assert result.json["verdict"] == "Pass", result.findings()
    scored = paths_of(result, "a")["prefill", True]
    assert (scored["tokens"], scored["kl"]["high"]) == (48, 0)


@pytest.mark.thorough
def test_check_passes_and_records_the_whole_build(sound):
    result = parity("check", sound, "--json")

    result.assert_verdict("Pass", also=CAVEAT)
    assert ": furiosa-llm, stand-in;" in result.stderr
    assert result.json["blocks"][0]["provenance"]["engineBuild"] == {
        "furiosa-llm stage": "release",
        "furiosa-llm git_hash": "b1baffa",
        "furiosa-runtime version": "2026.4.0",
        "furiosa-runtime git_hash": "b1baffa75",
        "npu-ir version": "2026.4.0",
        "npu-ir git_hash": "ae27d44cd8",
        "artifact_id": "tp8.fxb",
    }


def test_every_workload_that_it_supports_passes(lab, sound):
    (lab.directory / "sums.csv").write_text(SUMS_CSV)
    workloads = [
        *map(small, ("mixed", "identical", "split", "prefix", "cache", "rescore", "sums")),
        small("closed-loop", inputTokens=[16, 200]),
        small("intruder", outputTokens=24),
        small("json", mix=["json", "streamedJson", "plain", "streamedPlain", "toolCall"], concurrency=[5]),
    ]

    lab.run(at(sound, *workloads)).assert_verdict("Pass", also=CAVEAT)


def test_prompts_that_begin_alike_hit_each_other_and_pass(lab, sound):
    lab.run(at(sound, matrix(concurrency=(16,), outputs=(8,)))).assert_verdict("Pass", also=CAVEAT)

    assert any(output["cachedTokens"] for wave in records(lab.bundle) if wave.get("cell") for output in wave["outputs"])


def test_a_cache_that_is_never_emptied_is_no_pass(lab, sound):
    lab.run(at(sound, matrix(), prefixCache="Disabled")).assert_verdict("Inconclusive", "CacheNotIsolated", also=CAVEAT)


@pytest.mark.parametrize("compare", [("tokens", "text"), ("tokens", "text", "logprobs")], ids=["rerun", "measured"])
@pytest.mark.thorough(but=["measured"])
def test_a_flip_inside_a_character_has_its_margin(lab, faulty, compare):
    result = lab.run(at(faulty, matrix(concurrency=(4,), outputs=(24,)), compare=compare))

    result.assert_verdict("Fail", "BatchDependent", also=CAVEAT)
    assert {(each.kind, each.margin) for each in api.read_mismatches(lab.bundle)} == {("NearTie", 0.125)}


def test_the_fault_and_the_colliding_candidates_show_without_the_product(faulty):
    def complete(prompt):
        body = {"model": "any", "prompt": prompt, "max_tokens": 32, "temperature": 0, "ignore_eos": True, "logprobs": 3}
        return httpx.post(f"{faulty}/v1/completions", json=body, timeout=60, trust_env=False).json()["choices"][0]

    prompts = ["One", "Two", "Three", "Four"]
    alone = [complete(prompt) for prompt in prompts]
    with ThreadPoolExecutor(4) as pool:
        assert [each["text"] for each in pool.map(complete, prompts)] != [each["text"] for each in alone]
    assert ["\ufffd"] in [list(top) for each in alone for top in each["logprobs"]["top_logprobs"]]


@pytest.mark.parametrize("probe", PROBES)
def test_the_scripted_reply_has_the_real_shape(sound, scripted, probe):
    assert shapes.differences(sound, scripted, PROBES[probe], UNREAD) == []


def test_the_scripted_reset_is_as_empty_as_the_real_one(sound, scripted):
    busy, done, real = (httpx.post(f"{url}/reset_prefix_cache", trust_env=False) for url in (scripted, scripted, sound))

    assert (busy.status_code, done.status_code, done.content) == (409, real.status_code, real.content)
