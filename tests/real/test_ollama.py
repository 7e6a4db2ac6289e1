"""Ollama as it is released. On a CPU its llama.cpp runner is batch-invariant, and its own runner is not."""

import json

import httpx
import pytest

from parity_runner.engines import ENGINES
from parity_runner.model.calls import Call
from parity_runner.model.prose import prose
from parity_runner.model.sampling import Sampling
from parity_runner.request_kinds.completion import Completion
from testbed.engines import llama, ollama
from tests.real import trials
from tests.repro.artifacts import repro
from tests.support.bundles import records
from tests.support.cli import COULD_NOT_RUN, FAIL, PASS, parity
from tests.support.softmax import distance_of
from tests.support.specs import experiment, matrix

CAVEAT = ("DeviceUnproven",)
SMALL = {"OLLAMA_CONTEXT_LENGTH": "256"}
PARALLEL = SMALL | {"OLLAMA_NUM_PARALLEL": "2"}


@pytest.fixture(scope="module")
def serial(start):
    return start(ollama.launch(4).adding(**SMALL))


@pytest.fixture(scope="module")
def parallel(start):
    return start(ollama.launch(4).adding(**PARALLEL))


@pytest.fixture(scope="module")
def dependent(start):
    return start(ollama.launch(4).adding(**PARALLEL, OLLAMA_NEW_ENGINE="1"))


def at(url, *workloads, **fields):
    server = {"engine": "ollama", "url": url, "model": ollama.MODEL}
    return experiment({"name": "a"}, server=server, workloads=list(workloads), **fields)


@pytest.mark.thorough
def test_llama_server_scores_it_and_finds_the_same_file_near(lab, serial, start):
    arms = [
        {"name": "a", "engine": "llama.cpp", "url": start(llama.launch(4))},
        {"name": "b", "engine": "ollama", "url": serial, "model": ollama.MODEL},
    ]
    workload = {"name": "w", "distance": trials.DISTANCE["distance"] | {"concurrency": [1]}}
    gates = {"armsAgree": [], "tolerate": ["DeviceUnproven"]}
    result = lab.run(experiment(*arms, server={}, workloads=[workload], gates=gates))

    assert result.json["verdict"] == "Pass", result.findings()
    assert (distance_of(result)["path"], distance_of(result)["sequences"]) == ("decode", 4)
    assert distance_of(result)["kl"]["high"] < 0.1


@pytest.mark.thorough
def test_check_passes_a_default_server_for_lone_requests_only(serial):
    result = parity("check", serial, "--json")

    result.assert_verdict("Pass", also=CAVEAT)
    assert "ollama, smollm2:latest; comparing text and logprobs alone" in result.stderr
    assert "OLLAMA_NUM_PARALLEL" in result.stderr
    assert "no batch formed" in result.json["statement"]
    assert result.json["arms"][0]["loadedWaves"] == 0


@pytest.mark.thorough
def test_check_puts_a_parallel_server_under_load_with_an_empty_cache(parallel, tmp_path):
    result = parity("check", parallel, "--json", "--out", tmp_path)

    result.assert_verdict("Pass", also=CAVEAT)
    assert result.cell("server", concurrency=2)["achievedConcurrency"] == 2
    assert "no batch formed" not in result.json["statement"]
    assert all(wave["cacheReset"] for wave in records(tmp_path) if wave["role"] != "setup")
    provenance = result.json["blocks"][0]["provenance"]
    (listed,) = httpx.get(f"{parallel}/api/tags", trust_env=False).json()["models"]
    assert (provenance["engineVersion"], provenance["engineBuild"]) == ("0.24.0", {"model digest": listed["digest"]})


def test_a_batch_that_was_asked_for_and_never_formed_is_no_pass(lab, serial):
    result = lab.run(at(serial, matrix()))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached", also=CAVEAT)


@pytest.mark.thorough
def test_a_real_fault_is_found_shrunk_and_replayed_only_where_it_is(lab, dependent, parallel, serial):
    # Under half of the waves show it.
    workload = matrix(inputs=(40,), outputs=(28,), repeats=4)
    result = lab.run(at(dependent, workload, compare=["text", "logprobs"], shrink=True, timeouts={"shrink": "30s"}))

    result.assert_verdict("Fail", "BatchDependent", also=CAVEAT)
    trials.confirm("ollama", dependent, lab.bundle)
    assert repro(lab.bundle, dependent, "--tries=30").status == FAIL
    assert repro(lab.bundle, parallel, "--tries=9").status == PASS
    repro(lab.bundle, serial, "--tries=15").assert_error(2, "no batch formed")
    assert parity("replay", lab.bundle, "--url", dependent, "--times=12", "--json").json["outcome"] == "Reproduced"
    assert parity("replay", lab.bundle, "--url", serial, "--times=1", "--json").json["outcome"] == "Inconclusive"


def test_the_product_starts_it_and_chats_through_the_openai_route(lab):
    schema = {"type": "object", "properties": {"coastal": {"type": "boolean"}}, "required": ["coastal"]}
    structured = {
        "schema": json.dumps(schema | {"additionalProperties": False}),
        "mix": ["json", "streamedJson"],
        "concurrency": [2],
        "repeats": 1,
        "maxTokens": 48,
    }
    server = {"engine": "ollama", **ollama.launch().adding(**PARALLEL).as_spec()}
    result = lab.run(experiment({"name": "a"}, server=server, workloads=[{"name": "w", "structured": structured}]))

    result.assert_verdict("Pass")
    assert result.cell()["validity"] == {"checks": 8, "mismatches": 0}


def test_a_prompt_beyond_the_context_is_refused_and_not_cut(lab, serial):
    lab.run(at(serial, matrix(inputs=(400,)))).assert_error(COULD_NOT_RUN, "exceeds the context length")


def test_an_output_beyond_the_context_is_an_error_that_names_it(serial):
    engine, prompt = ENGINES["ollama"], Completion(prose("long", 160))
    call = Call(prompt, 200, False, False, False, Sampling(), 0, ollama.MODEL, None, "Isolated")
    path, body = engine.encode(call)
    reply = httpx.post(serial + path, json=body, timeout=120, trust_env=False).raise_for_status()

    assert "OLLAMA_CONTEXT_LENGTH" in engine.decode(reply.content, call).error


def test_an_unknown_model_is_named_beside_those_that_there_are(serial):
    parity("check", serial, "--model", "absent").assert_error(COULD_NOT_RUN, '"absent"', "smollm2:latest")


def test_an_example_shows_its_finding(serial):
    trials.shows_its_finding("ollama_repeated_token", serial, ollama.MODEL)
