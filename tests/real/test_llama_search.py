"""The three searches on the real llama-server, with four of the model's layers."""

import httpx
import pytest
from ruamel.yaml import YAML

from parity_runner import api
from testbed import engines, model, tools
from testbed.engines import llama
from testbed.images import CHECKOUT
from tests.support.specs import matrix, search

BUILDS = {**{str(each): f"llama-{each}" for each in tools.EARLIER_LLAMA_BUILDS}, "9222": "llama"}


def launch(build):
    program = str(tools.bin_dir(BUILDS[build]) / "llama-server")
    return engines.Launch((program, *llama.launch(4).command[1:], "--parallel", "1", "--ctx-size", "256"))


def demo(lab, name):
    document = YAML(typ="safe").load(CHECKOUT / f"examples/demo/{name}.yaml")
    template = document["spec"]["template"]["spec"]
    weights = str(model.gguf(4))
    template["server"] |= {"command": [llama.launch(4).command[0], "--model", weights], "hashPaths": [weights]}
    # So small a model may end a request before a busy machine has sent the last.
    template["gates"]["tolerate"] = ["ConcurrencyNotReached"]
    return api.run_search(api.load(lab.write(document)), lab.bundle)


@pytest.mark.thorough
def test_bisect_names_the_build_at_which_a_plain_script_sees_the_output_change(lab, tmp_path):
    def log_probs(build):
        body = {"prompt": [*range(1000, 1128)], "n_predict": 8, "temperature": 0, "n_probs": 1}
        with engines.serving(launch(build), tmp_path / build) as url:
            reply = httpx.post(f"{url}/completion", json=body, timeout=120, trust_env=False).json()
        return [each["logprob"] for each in reply["completion_probabilities"]]

    builds = [{"name": each, **launch(each).as_spec()} for each in BUILDS]
    workload = matrix(inputs=(128,), outputs=(16,), concurrency=(1,), compare=["tokens", "logprobs"])
    result = lab.run(search("bisect", builds, server={"engine": "llama.cpp"}, workloads=[workload]))

    first = log_probs("7700")
    assert result.json["answer"] == [next(each for each in [*BUILDS][1:] if log_probs(each) != first)], result
    assert result.json["starts"] <= 8


@pytest.mark.thorough
def test_culprit_finds_flags_behind_the_demos_batch_dependence(lab):
    result = demo(lab, "culprit")

    assert result.proven and set(result.answer) <= {"large-ubatch", "kv-unified", "flash-attn"}, result
    assert "BatchDependent" in result.statement


@pytest.mark.thorough
def test_fastest_recommends_a_set_that_avoids_it(lab):
    result = demo(lab, "fastest")

    assert result.proven and result.answer, result
    assert "which the bare server does not (BatchDependent)" in result.statement
