"""A slowdown in real time, and the gates that `parity plan` refuses."""

import pytest

from tests.support.cli import BAD_INPUT, parity
from tests.support.specs import arm, experiment, fault, matrix, quirk, server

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


def test_no_worse_lets_no_cell_make_up_for_another(lab):
    arms = arm("a", fault("flip-token:width=2")), arm("b", fault("flip-token:width=8"))
    result = lab.run(experiment(*arms, workloads=[matrix(concurrency=(2, 8))], gates={"noWorse": True}))

    result.assert_verdict("Fail", "MoreMismatches", also=("BatchDependent",))
    assert result.json["statement"].startswith("b, matrix/in16-out12-c8: 100.0% of a wave's outputs differed")


@pytest.mark.parametrize(
    ("plant", "reason", "said"),
    [
        (fault("garble:batch=2,stream=0"), "BatchDependent", "the log-prob -9999"),
        (fault("flip-token:batch=2,stream=0,at=5"), "MoreMismatches", "by a confident flip"),
        (fault("flip-token:batch=2,stream=0"), None, "This is not parity"),
    ],
)
def test_no_worse_allows_near_ties_and_no_damage_in_their_place(lab, plant, reason, said):
    document = experiment(
        arm("a", fault("flip-token:batch=2,stream=0")),
        arm("b", plant),
        server=server("llama.cpp", quirk("margin:size=10")),
        workloads=[matrix(concurrency=(4,), repeats=4)],
        compare=["tokens", "text", "logprobs"],
        gates={"noWorse": True},
    )
    result = lab.run(document)

    assert (result.json["reasons"][:1], said in result.json["statement"]) == ([reason] * bool(reason), True), result
