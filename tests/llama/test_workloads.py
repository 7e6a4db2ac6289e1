"""The workloads on the real llama-server. Each of the first three runs alone, so that its effect is the only one."""

import json

import pytest

from testbed import model, tools
from tests.support.specs import experiment

pytestmark = pytest.mark.llama

# With a unified KV cache, what an idle slot left behind changes even a lone request.
SHARED_ARGS = "--host $(HOST) --port $(PORT) --offline --metrics -t 1 --cache-ram 0 -c 1024 -np 2 -no-kvu"


def run(lab, workload, args="", *, layers=4):
    server = {
        "engine": "llama.cpp",
        "command": [str(tools.bin_dir("llama") / "llama-server"), "-m", str(model.gguf(layers))],
        "args": f"{SHARED_ARGS} {args}".split(),
    }
    workloads = [{"name": "w", **workload}]
    return lab.run(
        experiment({"name": "a"}, server=server, workloads=workloads, compare=["tokens", "text", "logprobs"])
    )


@pytest.mark.thorough
def test_an_intruder_changes_its_target_from_where_it_landed(lab):
    intruder = {"inputTokens": 24, "outputTokens": 48, "intruderTokens": [15], "atToken": [4], "repeats": 2}
    result = run(lab, {"intruder": intruder}, "-b 64 -ub 16 -kvu")

    result.assert_verdict("Fail", "BatchDependent")
    assert result.cell()["firstDivergence"]["min"] >= 4
    assert min(place for place in result.cell()["landedAt"] if place is not None) >= 4


@pytest.mark.thorough
def test_a_neighbour_that_moves_the_split_changes_the_long_prompt(lab):
    split = {"inputTokens": 200, "outputTokens": 8, "neighbourTokens": [10, 45]}
    result = run(lab, {"splitPoint": split}, "-b 64 -ub 64")

    result.assert_verdict("Fail", "BatchDependent")


def test_a_cached_prefix_changes_the_output(lab):
    result = run(lab, {"cacheHit": {"prefixTokens": [100], "suffixTokens": 40, "outputTokens": 8}}, "-b 64 -ub 64")

    result.assert_verdict("Fail", "CacheDependent")


@pytest.mark.thorough
def test_the_whole_model_keeps_to_a_schema(lab):
    schema = {"type": "object", "properties": {"coastal": {"type": "boolean"}}, "required": ["coastal"]}
    structured = {
        "schema": json.dumps(schema | {"additionalProperties": False}),
        "mix": ["json", "streamedJson"],
        "concurrency": [2],
        "repeats": 1,
        "maxTokens": 48,
    }
    result = run(lab, {"structured": structured}, layers=None)

    result.assert_verdict("Pass")
    assert result.cell()["validity"] == {"checks": 8, "mismatches": 0}


@pytest.mark.thorough
def test_the_whole_model_is_scored_alone_and_under_load(lab):
    (lab.directory / "capitals.csv").write_text(
        "question,answer\nWhat is the capital of France?,Paris\nWhat is the capital of Japan?,Tokyo\n"
    )
    quality = {
        "dataset": {"file": "capitals.csv"},
        "pattern": r"(?s)The capital of \w+ is (\w+).*",
        "concurrency": [2],
        "maxTokens": 8,
    }
    result = run(lab, {"quality": quality}, layers=None)

    result.assert_verdict("Pass")
    assert result.cell(concurrency=1)["scores"]["answer"] == {"passed": 4, "total": 4}
    assert result.cell(concurrency=2)["scores"]["answer"] == {"passed": 8, "total": 8}


@pytest.mark.parametrize(("prompt", "drafts"), [(None, False), ("one two three four " * 12, True)])
@pytest.mark.thorough(but=["True"])
def test_ngram_speculation_counts_only_where_it_drafted(lab, prompt, drafts):
    workload = {"matrix": {"outputTokens": [12], "concurrency": [1]}, "compare": ["tokens", "text"]}
    workload["prompts"] = {"texts": [prompt or "The harbour was quiet that morning, and the first boat"]}
    result = run(
        lab, workload, "--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 4", layers=30
    )
    (speculation,) = (each for each in result.json["arms"][0]["exercised"] if each["feature"] == "speculation")

    assert (speculation["shown"], bool(result.findings("NotExercised"))) == (drafts, not drafts), result
