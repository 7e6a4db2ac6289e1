"""The distance workload and gates.maxDistance, from the wire to the verdict."""

import json
from statistics import fmean

import pytest

from tests.support import bundles
from tests.support.cli import BAD_INPUT, parity
from tests.support.softmax import ROUNDS, SCORING_ENGINES, distance, distance_of, pair_of_readings, paths_of, scored
from tests.support.specs import arm, fault, matrix, quirk

KL = {"maxDistance": {"kl": 0.01}}
FAR, NEAR = fault("skew:size=600"), fault("skew:size=30")
DIFFER = ("ArmsDiffer",)


def only(result, reason):
    (finding,) = (each for each in result.findings(reason) if each["gating"])
    return finding["message"]


@pytest.mark.parametrize("engine", [*SCORING_ENGINES, "furiosa-llm"])
@pytest.mark.thorough(but=["furiosa-llm"])
def test_equal_arms_give_0_on_every_path(lab, engine):
    off = "--no-enable-prefix-caching"
    result = lab.run(scored(arm("a", off), arm("b", off), engine=engine, gates=KL))

    result.assert_verdict("Pass")
    assert result.json["statement"].startswith("This is not parity")
    own = "forced decode" if engine == "llama.cpp" else "prefill"
    assert [*paths_of(result)] == [(own, False), (own, True), ("decode", False), ("decode", True)]
    for path in paths_of(result).values():
        for figures in (path, path["floor"]):
            assert figures["kl"] == figures["top1Disagreement"] == {"estimate": 0, "low": 0, "high": 0}
            assert figures["tokens"] == 128
    assert parity("verify", lab.bundle).status == 0


@pytest.mark.parametrize("engine", SCORING_ENGINES)
@pytest.mark.thorough(but=["vllm", "llama.cpp"])
def test_the_kl_is_the_true_one_and_exact_parity_is_still_the_default(lab, engine):
    result = lab.run(scored(arm("a"), arm("b", FAR), engine=engine))

    result.assert_verdict("Fail", "ArmsDiffer")
    prompts = json.loads((lab.bundle / "inputs/a.json").read_text())["prompts"]
    sequences = [pair_of_readings(prompts[f"in16/{slot}"], 16, lambda _: [("skew", 0.6)]) for slot in range(8)]
    found = distance_of(result)
    assert found["kl"]["estimate"] == pytest.approx(fmean(kl for *_, kls in sequences for kl in kls), rel=0.01)
    assert found["tail"]["max"] == found["worst"][0]["kl"]
    assert found["worst"][0]["baseline"]["token"].isalpha()
    assert [each["first"] for each in found["byPosition"]] == [*range(0, 16, 2)]
    assert paths_of(result)["decode", False]["tokens"] == 128, "the baseline scored what the arm decoded"
    assert "as rounding" not in result.json["forensics"][0]["statement"]


def test_the_gate_sorts_arms_by_their_distance(lab):
    arms = arm("a"), arm("near", NEAR), arm("edge", fault("skew:size=190")), arm("far", FAR)
    result = lab.run(scored(*arms, gates=KL))

    result.assert_verdict("Fail", "TooFar", also=(*DIFFER, "DistanceUnresolved"))
    assert [distance_of(result, each)["outcome"] for each in ("near", "edge", "far")] == [
        *("Within", "Unresolved", "TooFar")
    ]
    assert f"about {distance_of(result, 'edge')['sequencesNeeded']:,} sequences" in only(result, "DistanceUnresolved")


@pytest.mark.parametrize(
    ("plant", "path"),
    [
        ("skew:size=900,stage=decode", ("decode", False)),
        ("skew:size=900,stage=decode,batch=2", ("decode", True)),
        ("skew:size=1500,stage=decode,at=12", ("decode", False)),
        ("runner-up:at=13", ("decode", False)),
    ],
)
@pytest.mark.thorough(but=["path0", "path3"])
def test_a_fault_of_decoding_does_not_pass_because_the_prompt_was_scored(lab, plant, path):
    result = lab.run(scored(arm("a"), arm("b", quirk("rounds"), fault(plant)), gates=KL))

    assert result.json["reasons"] == ["TooFar"], result.findings()
    assert paths_of(result)["prefill", False]["outcome"] == "Within"
    assert paths_of(result)[path]["outcome"] == "TooFar"
    assert distance_of(result)["path"] == "decode"


@pytest.mark.thorough
def test_noise_under_load_is_the_floor_and_a_limit_below_it_blames_no_arm(lab):
    arms = arm("a", ROUNDS), arm("b", ROUNDS)
    result = lab.run(scored(*arms, gates={"maxDistance": {"kl": 0.0001}}))

    assert (result.json["verdict"], result.json["reasons"]) == ("Inconclusive", ["DistanceUnresolved"])
    assert "set the limit above that floor" in result.json["statement"]
    loaded = paths_of(result)["decode", True]
    assert loaded["floor"]["kl"]["low"] < loaded["kl"]["estimate"] < loaded["floor"]["kl"]["high"]
    assert lab.run(scored(*arms, gates=KL), out=lab.directory / "wider").json["verdict"] == "Pass"


def test_a_lone_arm_is_measured_under_load_against_itself(lab):
    result = lab.run(scored(arm("a", fault("skew:size=600,batch=2")), gates=KL))

    assert result.json["reasons"] == ["TooFar"]
    assert (distance_of(result, "a")["underLoad"], result.json["comparisons"][0]["against"]) == (True, "a")


@pytest.mark.parametrize(
    ("args", "reason", "words"),
    [
        ([fault("flip-text:batch=2,stream=0")], "BatchDependent", "does not allow"),
        ([fault("splice:batch=2,stream=1")], "BatchDependent", "does not allow"),
        ([fault("skew:size=1500,batch=2,stream=1")], "BatchDependent", "does not allow"),
        ([fault("flip-text:start=3")], "NotRepeatable", "does not allow"),
        ([fault("flip-text")], "ArmsDiffer", "another text"),
        ([fault("splice:batch=2,stream=1"), quirk("refuse-scoring")], "MissingEvidence", "no distance covers streams"),
    ],
)
def test_damage_that_no_figure_sees_does_not_pass(lab, args, reason, words):
    result = lab.run(scored(arm("a"), arm("b", *args), gates=KL))

    assert result.json["reasons"] == [reason]
    assert words in only(result, reason)


def test_a_damaged_output_whose_request_also_differs_alone_is_counted_once(lab):
    result = lab.run(
        scored(arm("a"), arm("b", fault("garble:batch=2,stream=0"), fault("flip-text:repeat=1")), gates=KL)
    )
    (damage,) = (each["message"] for each in result.findings() if "had damage" in each["message"])

    assert 0 < int(damage.split()[0]) <= len((lab.bundle / "mismatches.jsonl").read_text().splitlines())


def test_a_token_that_the_baseline_does_not_list_changes_the_logprob(lab):
    result = lab.run(
        scored(arm("a"), arm("b", fault("flip-token:at=5")), gates={"maxDistance": {"logprobChange": 0.01}})
    )

    assert result.json["reasons"] == ["TooFar"]


def test_other_workloads_stay_exact_within_an_arm(lab):
    workloads = [distance(), matrix(concurrency=(8,), outputs=(32,))]
    result = lab.run(scored(arm("a"), arm("b", ROUNDS), workloads=workloads, gates=KL))

    assert {(each["reason"], each["workload"]) for each in result.findings() if each["gating"]} == {
        ("BatchDependent", "matrix")
    }


def on(engine, name, *args):
    return arm(name, f"--engine={engine}", *args, engine=engine)


def test_two_engines_are_compared_on_their_own_paths(lab):
    result = lab.run(scored(on("llama.cpp", "a"), on("sglang", "b", NEAR), gates=KL))

    assert result.json["verdict"] == "Pass", result.findings()
    assert 0 < paths_of(result)["prefill", False]["kl"]["estimate"] < 0.001


@pytest.mark.parametrize(("args", "reason"), [((NEAR,), None), ((fault("skew:size=1500,at=10"),), "TooFar")])
@pytest.mark.thorough(but=["TooFar"])
def test_an_engine_that_cannot_score_is_scored_by_one_that_can(lab, args, reason):
    prompts = {"texts": [f"Story {number}, part two" for number in range(10, 18)]}
    workload = {"name": "d", "prompts": prompts, "distance": {"outputTokens": 16}}
    gates = KL | {"tolerate": ["CacheNotIsolated"]}
    result = lab.run(
        scored(on("vllm", "a", quirk("no-start-token")), on("openai", "b", *args), workloads=[workload], gates=gates)
    )

    assert result.json["reasons"] == ([reason] if reason else []), result.findings()
    assert [*paths_of(result)] == [("decode", False), ("decode", True)]
    assert distance_of(result)["tokens"] == 128


def test_where_nobody_scores_what_follows_a_divergence_does_not_pass(lab):
    refuses = quirk("refuse-scoring")
    result = lab.run(scored(arm("a", refuses), arm("b", refuses, FAR), gates={"maxDistance": {"kl": 5}}))

    assert result.json["reasons"] == ["MissingEvidence"]
    assert "neither scored the rest" in only(result, "MissingEvidence")
    assert any("scoring is not supported" in each for each in result.json["caveats"])


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        ("omit-logprobs", "no log-probs with candidates"),
        ("null-logprobs", "no log-probs with candidates"),
        ("other-tokenizer", "its tokenizer is not that of a"),
    ],
)
def test_what_cannot_be_measured_is_inconclusive_with_its_cause(lab, plant, cause):
    result = lab.run(scored(arm("a"), arm("b", fault(plant)), workloads=[distance(), matrix()], gates=KL))

    assert (result.status, result.json["reasons"]) == (3, ["MissingEvidence"]), result.findings()
    assert cause in only(result, "MissingEvidence")
    assert parity("verify", lab.bundle).status == 0


def test_parts_of_characters_are_never_forced_and_are_counted(lab):
    hangul = quirk("unicode")
    result = lab.run(scored(arm("a", hangul), arm("b", hangul, NEAR), engine="llama.cpp", gates=KL))

    assert result.json["verdict"] == "Pass", result.findings()
    assert (distance_of(result)["tokens"], distance_of(result)["leftOut"]) == (80, 48)
    assert any(wave["role"] == "scoring" for wave in bundles.records(lab.bundle))


def test_the_default_load_is_what_the_server_can_batch_and_a_load_that_was_asked_for_is_required(lab):
    two = arm("a", "--slots=2")

    assert lab.run(scored(two)).json["verdict"] == "Pass"
    asked = lab.run(scored(two, workloads=[distance(concurrency=[4])]), out=lab.directory / "asked")
    assert asked.json["reasons"] == ["ConcurrencyNotReached"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gates": KL, "workloads": [matrix()]}, "limits nothing"),
        ({"gates": KL, "workloads": [matrix(), distance() | {"onlyIfEffect": "matrix"}]}, "might limit nothing"),
        ({"gates": {"maxDistance": {}}}, "names no metric"),
        ({"gates": {"maxDistance": {"top1Disagreement": 5}}}, "top1Disagreement"),
        ({"arms": [arm("a"), arm("b", expect="TooFar")]}, "needs gates.maxDistance"),
        ({"arms": [arm("a", expect="TooFar"), arm("b")], "gates": KL}, "measured from this arm"),
        ({"arms": [arm("a"), arm("b", expect="Observe")], "gates": KL}, "gates no arm"),
        ({"arms": [arm("a", expect="Corrupted")]}, "needs gates.allowRounding"),
        ({"workloads": [distance() | {"sampling": {"temperature": 1}}]}, "greedy"),
        ({"workloads": [distance(concurrency=[16])]}, "only 8 sequences"),
        ({"workloads": [distance(sequences=4096, outputTokens=128)]}, "250,000"),
        ({"workloads": [distance(sequences=1000, outputTokens=250)], "rounds": 4}, "scored candidates"),
        ({"workloads": [{"name": "d", "distance": {}, "prompts": {"texts": ["One."]}}]}, "one prompt"),
    ],
)
def test_plan_refuses(lab, change, words):
    document = scored(arm("a"), arm("b"))
    document["spec"] |= change

    parity("plan", lab.write(document)).assert_error(BAD_INPUT, words)
