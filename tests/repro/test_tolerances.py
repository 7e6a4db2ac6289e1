"""Replay and shrinking where a gate allows rounding or a distance."""

import pytest

from tests.repro.artifacts import repro, shrinkings
from tests.support.cli import FAIL, INCONCLUSIVE, PASS, parity
from tests.support.lab import Lab
from tests.support.specs import arm, experiment, fault, matrix, quirk
from tests.support.workloads import small

SOFTMAX = "--softmax"
ROUNDS = quirk("rounds:size=100")
SPLICES = fault("splice:batch=2,at=5")
ALLOWED = {"allowRounding": True}
LOAD = matrix(concurrency=(4,))


def distance(**settings):
    return {"name": "d", "distance": {"inputTokens": [16], "outputTokens": 12, "sequences": 4} | settings}


def scored(*args, engine="vllm", workload=LOAD, **fields):
    return experiment(arm("a", SOFTMAX, *args), engine=engine, workloads=[workload], **fields)


def replay(lab, *args):
    return parity("replay", lab.bundle, "--json", "--times=2", *args)


def not_shrunk(lab):
    assert shrinkings(lab.bundle) == []
    assert [path.name for path in (lab.bundle / "repro").iterdir()] == ["not-shrunk.md"]
    return (lab.bundle / "repro" / "not-shrunk.md").read_text()


@pytest.fixture(scope="module", params=["vllm", "llama.cpp"])
def corrupted(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("corrupted")) as lab:
        result = lab.run(scored(ROUNDS, SPLICES, engine=request.param, gates=ALLOWED, shrink=True))
        assert result.json["reasons"] == ["Corrupted"]
        yield lab, request.param


@pytest.mark.thorough(but=["vllm"])
def test_corruption_reproduces_by_its_score(corrupted):
    result = replay(corrupted[0], "--yes")

    assert result.status == FAIL, result
    assert {(*wave["reasons"], wave["reproduced"]) for wave in result.json["waves"]} == {("Corrupted", 2)}
    assert all("nats" in wave["example"] for wave in result.json["waves"])
    assert result.json["notReplayable"] == []


def test_a_fixed_server_that_still_rounds_does_not_reproduce_it(corrupted, scripted):
    lab, engine = corrupted
    result = replay(lab, "--url", scripted(SOFTMAX, ROUNDS, engine=engine))

    assert (result.status, result.json["outcome"]) == (PASS, "NotReproduced"), result
    assert any(wave["onlyRounded"] for wave in result.json["waves"])


def test_a_server_that_will_not_score_shows_neither(corrupted, scripted):
    lab, engine = corrupted
    result = replay(lab, "--url", scripted(SOFTMAX, ROUNDS, SPLICES, quirk("refuse-scoring"), engine=engine))

    assert result.status == INCONCLUSIVE, result
    assert all("could not be told from rounding" in wave["doubts"][0] for wave in result.json["waves"])


def test_corruption_gets_a_script_that_rounding_does_not_satisfy(corrupted, scripted):
    lab, engine = corrupted
    faulty, fixed = (repro(lab.bundle, scripted(SOFTMAX, ROUNDS, *more, engine=engine)) for more in ([SPLICES], []))

    assert (faulty.status, fixed.status) == (1, 0), (faulty, fixed)
    assert "corrupted beyond rounding" in (lab.bundle / "repro" / "bug-report.md").read_text()


@pytest.mark.parametrize(
    ("workload", "gate"), [(LOAD, ALLOWED), (distance(), {"maxDistance": {"kl": 1}})], ids=["rounding", "distance"]
)
def test_what_a_gate_allows_is_neither_replayed_nor_shrunk(lab, workload, gate):
    ran = lab.run(scored(ROUNDS, workload=workload, gates=gate, shrink=True))
    result = replay(lab)

    assert (ran.status, bool(ran.json["totals"]["mismatches"])) == (PASS, True), ran.findings()
    assert (result.status, result.json["outcome"]) == (PASS, "NothingToReplay")
    assert f"BatchDependent of a is left out, since gates.{next(iter(gate))} allows it." in result.json["notes"]
    assert "No mismatch was shown to be more than the gates allow" in not_shrunk(lab)


def test_damage_within_the_limit_on_a_distance_is_told_from_rounding_too(lab, scripted):
    ran = lab.run(scored(ROUNDS, SPLICES, workload=distance(), gates={"maxDistance": {"kl": 10}}))
    again, fixed = replay(lab, "--yes"), replay(lab, "--url", scripted(SOFTMAX, ROUNDS, engine="vllm"))

    assert ran.json["reasons"] == ["BatchDependent"]
    assert (again.status, fixed.status) == (FAIL, PASS), (again, fixed)


def test_a_graded_reply_is_scored_again(lab, scripted, sums):
    workload = small("sums", pattern="(.)", maxTokens=24)
    ran = lab.run(scored(ROUNDS, SPLICES, workload=workload, gates=ALLOWED))
    again = replay(lab, "--yes")
    fixed = replay(lab, "--url", scripted(SOFTMAX, ROUNDS, "--context=1024", engine="vllm"))

    assert ran.json["reasons"] == ["Corrupted"]
    assert (again.status, fixed.json["reproduced"]) == (FAIL, 0), (again, fixed)
    assert any(wave["onlyRounded"] for wave in fixed.json["waves"])


@pytest.mark.thorough
def test_without_a_gate_a_distance_workloads_waves_replay_and_shrink_like_any(lab, scripted):
    ran = lab.run(scored(SPLICES, "--step-ms=1", workload=distance(), shrink=True))
    faulty, sound = (scripted(SOFTMAX, *args, engine="vllm") for args in ([SPLICES], []))

    assert ran.json["reasons"] == ["BatchDependent"]
    assert [replay(lab, "--url", url).status for url in (faulty, sound)] == [FAIL, PASS]
    assert [repro(lab.bundle, url).status for url in (faulty, sound)] == [1, 0]


def test_too_far_lies_in_no_wave(lab):
    arms = arm("a", SOFTMAX), arm("b", SOFTMAX, fault("skew:size=500"))
    ran = lab.run(experiment(*arms, engine="vllm", workloads=[distance()], gates={"maxDistance": {"kl": 0.001}}))
    result = replay(lab)

    assert (ran.json["reasons"], result.status, result.json["waves"]) == (["TooFar"], INCONCLUSIVE, [])
    assert "A distance is a mean over all sequences" in result.json["notReplayable"][0]
    assert result.json["notes"] == ["ArmsDiffer of b is left out, since gates.maxDistance allows it."]


def test_a_difference_from_a_reference_bundle_lies_in_no_wave(lab):
    lab.run(scored(workload=distance()), out=str(lab.directory / "earlier"))
    ran = lab.run(scored(fault("skew:size=500"), workload=distance(reference="earlier")))
    result = replay(lab)

    assert (ran.json["reasons"], result.status) == (["ArmsDiffer"], INCONCLUSIVE), result
    assert "Its other side is a bundle" in result.json["notReplayable"][0]
