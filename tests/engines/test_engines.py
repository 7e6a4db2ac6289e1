"""SGLang, furiosa-llm and a bare OpenAI-compatible server, each against a script of its wire contract."""

import json

import pytest

from tests.support.bundles import records
from tests.support.cli import BAD_INPUT, parity
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, Json, arm, experiment, fault, matrix, quirk, server

NO_CACHE = "--no-enable-prefix-caching"
REPORTS_CACHE = "--enable-prompt-tokens-details"
ALL_EVIDENCE = ["tokens", "text", "logprobs"]
FED_BACK = {"name": "fed-back", "prefillVsDecode": {"inputTokens": [16], "outputTokens": 6, "sequences": 1}}
CACHE_HIT = {"name": "hit", "cacheHit": {"prefixTokens": [16], "suffixTokens": 8, "outputTokens": 8}}
SAMPLED = matrix("sampled", sampling={"temperature": 0.7})


def provenance(lab: Lab) -> Json:
    return json.loads(min(lab.bundle.rglob("provenance*.json")).read_text())


def streamed_outputs(lab: Lab) -> list[Json]:
    return [output for wave in records(lab.bundle) if wave["role"] == "timed" for output in wave["outputs"]]


@pytest.mark.parametrize("flags", [[], ["--incremental-streaming-output"]], ids=["cumulative", "incremental"])
def test_a_sound_sglang_passes_with_either_kind_of_stream(lab: Lab, flags: list[str]) -> None:
    workloads = [matrix(), SAMPLED, FED_BACK, CACHE_HIT]
    sound = arm("a", quirk("group-tokens"), *flags)
    lab.run(experiment(sound, engine="sglang", workloads=workloads, compare=ALL_EVIDENCE)).assert_verdict("Pass")
    assert {tuple(output["eventTokens"]) for output in streamed_outputs(lab)} >= {(3, 6, 9, 12)}
    assert (provenance(lab)["engineVersion"], provenance(lab)["prefixCache"]) == ("1.0.1+scripted", "Salt")
    assert "GET /health" not in {call["route"] for call in lab.journal("call")}


def test_a_sound_furiosa_llm_passes_with_delayed_tokens_and_busy_resets(lab: Lab) -> None:
    settings = server("furiosa-llm", quirk("unicode"), env=[{"name": "FURIOSA_SERVER_DEV_MODE", "value": "1"}])
    workloads = [matrix(outputs=(8,)), FED_BACK, CACHE_HIT]
    lab.run(experiment(server=settings, workloads=workloads, compare=ALL_EVIDENCE)).assert_verdict("Pass")
    assert (1, 4, 5, 8) in {tuple(output["eventTokens"]) for output in streamed_outputs(lab)}
    assert (provenance(lab)["engineVersion"], provenance(lab)["prefixCache"]) == ("2026.4.0+scripted", "Reset")


@pytest.mark.parametrize("part", ["furiosa-llm", "furiosa-runtime", "npu-ir", "artifact_id"])
def test_another_build_of_one_furiosa_llm_version_within_an_arm_is_noticed(lab: Lab, part: str) -> None:
    result = lab.run(experiment(arm("a", NO_CACHE, fault(f"other-build:start=2,name={part}")), engine="furiosa-llm"))
    result.assert_verdict("Inconclusive", "ProvenanceChanged")
    assert part in result.json["statement"]
    assert "usual, then other" in result.json["statement"]


def test_two_arms_may_have_two_builds_of_furiosa_llm(lab: Lab) -> None:
    arms = arm("a", NO_CACHE), arm("b", NO_CACHE, fault("other-build:name=npu-ir"))
    lab.run(experiment(*arms, engine="furiosa-llm")).assert_verdict("Pass")


def test_furiosa_llm_is_not_trusted_to_honour_a_salt(lab: Lab) -> None:
    lab.run(experiment(engine="furiosa-llm")).assert_verdict("Inconclusive", "CacheNotIsolated")
    assert not any("cache_salt" in body for body in lab.bodies())


def test_a_sound_openai_server_passes_on_text_and_log_probs(lab: Lab) -> None:
    result = lab.run(experiment(arm("a", REPORTS_CACHE), engine="openai", compare=["text", "logprobs"]))
    result.assert_verdict("Pass")
    assert {body["model"] for body in lab.bodies()} == {"scripted/model"}


def test_an_openai_server_that_is_silent_about_its_cache_cannot_pass(lab: Lab) -> None:
    lab.run(experiment(engine="openai")).assert_verdict("Inconclusive", "CacheNotIsolated")


@pytest.mark.parametrize(
    ("engine", "flag"), [("sglang", "--disable-radix-cache"), ("furiosa-llm", NO_CACHE), ("openai", REPORTS_CACHE)]
)
def test_a_batch_fault_is_caught(lab: Lab, engine: str, flag: str) -> None:
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT, flag), engine=engine))
    result.assert_verdict("Fail", "BatchDependent")
    assert provenance(lab)["cacheOffFlag"] == (engine != "openai")
    assert any(wave.get("running") for wave in records(lab.bundle)) == (engine != "openai")


@pytest.mark.parametrize("engine", ["sglang", "furiosa-llm"])
def test_prompt_log_probs_are_read_at_the_right_position(lab: Lab, engine: str) -> None:
    nudged = arm("a", NO_CACHE, fault("nudge-prompt-logprob:at=18"))
    result = lab.run(experiment(nudged, engine=engine, workloads=[FED_BACK]))
    result.assert_verdict("Fail", "PrefillDecodeDiffer")
    assert "token 2" in result.findings()[0]["message"]


def test_an_sglang_abort_is_an_error(lab: Lab) -> None:
    result = lab.run(experiment(arm("a", fault("error-in-200:batch=2")), engine="sglang"))
    assert (result.json["verdict"], result.json["reasons"]) == ("Fail", ["RequestErrors"])
    assert {output["error"] for output in streamed_outputs(lab)} == {
        "the server aborted the request: the planted error"
    }


def test_flushing_sglang_leaves_only_hits_on_a_first_token_within_a_wave(lab: Lab) -> None:
    lab.run(experiment(server=server("sglang", prefixCache="Reset"))).assert_verdict("Pass")
    waves = records(lab.bundle)
    assert all(wave["cacheReset"] for wave in waves)
    assert {wave["outputs"][0]["cachedTokens"] for wave in waves if len(wave["outputs"]) == 1} == {0}


@pytest.mark.parametrize(
    ("engine", "workload", "need"),
    [
        ("openai", {"name": "w", "intruder": {}}, "token IDs"),
        ("ollama", CACHE_HIT, "token IDs"),
        ("llama.cpp", FED_BACK, "prompt log-probs"),
        ("furiosa-llm", SAMPLED, "a seed"),
    ],
)
def test_plan_refuses_what_an_engine_cannot_run(lab: Lab, engine: str, workload: Json, need: str) -> None:
    result = parity("plan", lab.write(experiment(engine=engine, workloads=[workload])))
    result.assert_error(BAD_INPUT, f"{need}, and {engine} does not", "sglang")
