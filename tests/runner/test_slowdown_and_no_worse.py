"""gates.maxSlowdown and gates.noWorse, against scripted servers."""

import pytest

from tests.support.cli import BAD_INPUT, parity
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, arm, experiment, fault, matrix, quirk

LONE = [matrix(concurrency=(1,), outputs=(10,), repeats=3)]
STEADY, SLOWER = "--step-ms=20", "--step-ms=30"


def ratios(result):
    return {each["metric"]: each for each in result.json["comparisons"][0]["timing"]}


def test_an_arm_that_is_half_as_slow_again_fails(lab):
    arms = arm("a", STEADY), arm("b", SLOWER)
    result = lab.run(experiment(*arms, rounds=2, workloads=LONE, gates={"maxSlowdown": 0.05}))
    latency = ratios(result)["latency"]

    result.assert_verdict("Fail", "Slower")
    assert [(each["arm"], each["cell"]) for each in result.findings()] == [("b", "matrix/in16-out10-c1")]
    assert 1.05 < latency["low"] < latency["estimate"] < latency["high"]
    assert (latency["blocks"], latency["outcome"], ratios(result)["ttft"]["outcome"]) == (8, "Slower", None)
    assert parity("verify", lab.bundle).status == 0


def test_equal_arms_are_never_slower_and_a_pass_names_the_limit(lab):
    arms = arm("a", STEADY), arm("b", STEADY)
    result = lab.run(experiment(*arms, rounds=2, workloads=LONE, gates={"maxSlowdown": {"latency": 1, "tpot": 1}}))

    result.assert_verdict("Pass")
    assert "by more than 100% in latency and 100% in tpot" in result.json["statement"]


@pytest.mark.parametrize(
    ("b", "workloads", "limit", "phrase"),
    [
        (arm("b", quirk("group-tokens:size=99")), LONE, {"tpot": 4}, "tpot was not measured in both arms"),
        (arm("b"), [{"name": "w", "cacheHit": {"prefixTokens": [64]}}], 4, "no cell has a latency"),
    ],
)
def test_a_limit_that_nothing_was_held_against_does_not_pass(lab, b, workloads, limit, phrase):
    result = lab.run(experiment(arm("a"), b, workloads=workloads, gates={"maxSlowdown": limit}))

    result.assert_verdict("Inconclusive", "TimingUnresolved")
    assert phrase in result.json["statement"]


def test_blocks_that_disagree_leave_the_limit_open_and_say_what_would_help(lab):
    noisy = arm("b", "--step-ms=10", fault("slow:start=2,size=60"))
    result = lab.run(experiment(arm("a", STEADY), noisy, workloads=LONE, gates={"maxSlowdown": 0.05}))

    result.assert_verdict("Inconclusive", "TimingUnresolved")
    assert ratios(result)["latency"]["roundsNeeded"] > 1
    assert "rounds would" in result.json["statement"]


def test_a_baseline_that_crashed_leaves_nothing_to_be_as_fast_as(lab):
    broken = arm("a", fault("exit:batch=2"), expect="ServerCrashed")
    result = lab.run(experiment(broken, arm("b"), gates={"maxSlowdown": 4, "armsAgree": []}))

    assert (result.json["verdict"], result.json["reasons"]) == ("Inconclusive", ["TimingUnresolved"])


def test_an_arm_that_stops_early_does_not_look_fast(lab):
    arms = arm("a"), arm("b", fault("short-output:at=9"))
    gates = {"maxSlowdown": 4, "armsAgree": [], "tolerate": ["CacheNotIsolated"]}
    result = lab.run(experiment(*arms, engine="openai", gates=gates))

    assert result.json["reasons"] == ["TimingUnresolved"]
    assert "outputs were shorter" in result.json["statement"]


WIDE = [matrix(concurrency=(8,), repeats=2)]


def test_no_worse_passes_arms_that_are_alike_and_claims_no_parity(lab):
    arms = arm("a", BATCH_DEPENDENT), arm("b", BATCH_DEPENDENT)
    result = lab.run(experiment(*arms, workloads=WIDE, gates={"noWorse": True}))

    result.assert_verdict("Pass", also=("BatchDependent",))
    assert result.json["statement"].startswith("This is not parity")
    assert "every output of a differed, so no rise could have shown" in result.json["statement"]


def test_a_no_worse_pass_says_how_large_a_rise_it_could_have_missed(lab):
    result = lab.run(experiment(arm("a"), arm("b"), workloads=WIDE, gates={"noWorse": True}))

    result.assert_verdict("Pass")
    assert "a rise of up to 32.5 points could have been missed" in result.json["statement"]


def test_no_worse_fails_a_higher_rate(lab):
    result = lab.run(experiment(arm("a"), arm("b", BATCH_DEPENDENT), workloads=WIDE, gates={"noWorse": True}))

    result.assert_verdict("Fail", "MoreMismatches", also=("BatchDependent",))
    assert "100.0% of a wave's outputs differed, against 0.0% with a" in result.json["statement"]


def test_no_worse_does_not_pass_a_large_rise_that_too_few_waves_leave_open(lab):
    half = arm("b", fault("flip-token:batch=2,stream=0"))
    result = lab.run(experiment(arm("a"), half, gates={"noWorse": True}))

    result.assert_verdict("Inconclusive", "MissingEvidence", also=("BatchDependent",))
    assert "raise repeats" in result.json["statement"]


def test_no_worse_excuses_nothing_but_batch_dependence(lab):
    result = lab.run(experiment(arm("a"), arm("b", OTHER_OUTPUT), gates={"noWorse": True}))

    result.assert_verdict("Fail", "ArmsDiffer")


def test_no_worse_does_not_pass_mismatches_that_the_baseline_never_faced(lab):
    broken = arm("a", fault("exit:batch=2"), expect="ServerCrashed")
    result = lab.run(experiment(broken, arm("b", BATCH_DEPENDENT), gates={"noWorse": True, "armsAgree": []}))

    assert (result.json["verdict"], result.json["reasons"]) == ("Inconclusive", ["MissingEvidence"])


@pytest.mark.parametrize(
    ("arms", "gates", "phrase"),
    [
        ([arm("a")], {"noWorse": True}, "gates no arm"),
        ([arm("a"), arm("b", expect="Observe")], {"maxSlowdown": 0.05}, "gates no arm"),
        ([arm("a"), arm("b")], {"maxSlowdown": 5}, "write 0.05 for 5%"),
        ([arm("a"), arm("b")], {"maxSlowdown": "5%"}, "write 0.05 for 5%"),
        ([arm("a"), arm("b")], {"maxSlowdown": {}}, "names no metric"),
        ([arm("a"), arm("b")], {"maxSlowdown": {"tfft": 0.1}}, "did you mean ttft"),
        ([arm("a"), arm("b", expect="Slower")], {}, "needs gates.maxSlowdown"),
    ],
)
def test_a_gate_that_could_not_do_its_job_is_refused(lab, arms, gates, phrase):
    parity("plan", lab.write(experiment(*arms, gates=gates))).assert_error(BAD_INPUT, phrase)
