"""The rules that no option bends, as the server sees them."""

import json
from collections import Counter

import pytest

from tests.support import bundles
from tests.support.specs import ENGINES, arm, experiment, matrix

NEUTRAL_SAMPLING = {
    "llama.cpp": {"temperature": 0, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0},
    "vllm": {"temperature": 0, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0},
}


def prompts(bodies):
    return {tuple(body["prompt"]) for body in bodies}


def test_each_block_is_a_fresh_start_in_abba_order(abba):
    lab, result = abba

    assert lab.starts() == [block["arm"] for block in result.json["blocks"]] == ["sound", "broken", "broken", "sound"]
    assert len({start["pid"] for start in lab.journal("start")}) == 4


def test_even_rounds_swap_the_order(lab):
    result = lab.run(experiment(arm("a"), arm("b"), rounds=2))

    result.assert_verdict("Pass")
    assert "".join(lab.starts()) == "abbabaab"
    assert [block["round"] for block in result.json["blocks"]] == [0] * 4 + [1] * 4


def test_every_block_gets_identical_requests(abba):
    lab, _ = abba
    planned = len(lab.bodies(1))
    first, *others = (Counter(map(json.dumps, lab.bodies(start)[:planned])) for start in (1, 2, 3, 4))

    assert others == [first] * 3
    # Only the broken arm's blocks go on, to rerun their mismatches with log-probs.
    further = [{bool(body["n_probs"]) for body in lab.bodies(start)[planned:]} for start in (2, 3, 4)]
    assert further == [{True}, {True}, set()]


def test_a_prompt_runs_alone_both_before_and_after_its_load(abba):
    lab, _ = abba
    bodies = lab.bodies(start=1)
    batches = {}
    for request in lab.journal("done", start=1):
        batches.setdefault(tuple(bodies[request["request"] - 1]["prompt"]), []).append(request["batch"])
    loaded = [sizes for sizes in batches.values() if max(sizes) > 1]

    assert len(loaded) >= 4
    assert {(sizes[0], sizes[-1]) for sizes in loaded} == {(1, 1)}


def test_every_request_that_was_sent_is_kept(abba):
    lab, _ = abba
    waves = bundles.records(lab.bundle) + bundles.records(lab.bundle, "reruns.jsonl")
    outputs = [output for wave in waves for output in wave["outputs"]]

    assert len(outputs) == len(lab.bodies())
    generated = [output for wave in waves if wave["role"] != "scoring" for output in wave["outputs"]]
    assert {len(output["text"]) for output in generated} == {24}, "12 tokens of 2 letters"


@pytest.mark.parametrize("engine", ENGINES)
def test_requests_leave_nothing_to_the_servers_defaults(lab, engine):
    workload = matrix(inputs=(9, 33), concurrency=(4,))
    lab.run(experiment(engine=engine, workloads=[workload], compare=["tokens", "logprobs"])).assert_verdict("Pass")

    bodies = lab.bodies()
    assert Counter(map(len, prompts(bodies))) == {9: 5, 33: 5}, "one per slot, and one to warm up"
    assert {body["stream"] for body in bodies} == {True, False}
    for body in bodies:
        assert NEUTRAL_SAMPLING[engine].items() <= body.items()
        assert body["ignore_eos"] is True
        assert not (body["stream"] and (body.get("n_probs") or body.get("logprobs") is not None))


def test_the_seed_chooses_the_prompts(lab, abba):
    lab.run(experiment(seed=1)).assert_verdict("Pass")

    assert prompts(lab.bodies()).isdisjoint(prompts(abba[0].bodies()))


@pytest.mark.thorough
def test_the_full_matrix_of_the_rngd_study_makes_168_token_checks_per_block(lab):
    full = matrix(inputs=(128, 512, 2048, 8192), outputs=(32, 128), concurrency=(1, 4, 16))
    result = lab.run(experiment(arm("a", "--step-ms=0.5"), workloads=[full]))

    result.assert_verdict("Pass")
    assert len(result.json["cells"]) == 24
    for block in (0, 1):
        checks = Counter()
        for cell in result.json["cells"]:
            checks[cell["params"]["concurrency"]] += cell["perBlock"][block]["tokens"]["checks"]
        assert checks == {1: 8, 4: 32, 16: 128}
