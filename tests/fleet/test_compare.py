"""`parity compare`."""

import pytest

from tests.support.cli import BAD_INPUT, parity
from tests.support.specs import experiment


def compared(*bundles):
    result = parity("compare", *bundles, "--json")
    return result.status, result.json["reasons"], result.json["odd"]


def test_equal_bundles_agree(placed):
    result = parity("compare", placed("sound", "a"), placed("sound", "b"))

    assert result.status == 0
    assert "2 bundles agree in all 2 references" in result.stdout


@pytest.mark.parametrize("position", range(3))
def test_the_minority_is_named_wherever_it_stands(placed, position):
    bundles = [placed("sound", "a"), placed("sound", "b")]
    bundles.insert(position, odd := placed("other", "c", device={"firmware": "7"}))

    assert compared(*bundles) == (1, ["OddDevice"], [str(odd)])
    said = " ".join(parity("compare", *bundles).stdout.split())
    assert "the 2 others of its kind in 2 of 2 outputs, as early as token 4 of matrix/in16-out12/0 (" in said
    assert "After the same text, the next token differs 20% of the time. What else differs: firmware." in said
    assert "firmware: (none) -> 7" in said


@pytest.mark.parametrize("outputs", [("sound", "other"), ("sound", "other", "third"), ("sound", "other") * 2])
def test_a_tie_is_a_split_that_blames_nobody(placed, outputs):
    assert compared(*(placed(each, f"n{n}") for n, each in enumerate(outputs))) == (1, ["FleetSplit"], [])


@pytest.mark.parametrize(
    ("node", "change", "what"),
    [
        ("b", {"imageDigest": "r/s@sha256:2"}, "image digest: sha256:1 -> sha256:2"),
        ("b", {"fileHashes": {"/model": "beef"}}, "hash of /model: (none) -> beef"),
        ("b", {"command": ["serve", "--fast"]}, "flags: (none) -> --fast"),
        ("a", {"device": {"driver": "2.0"}}, "driver: 1.0 -> 2.0"),
        ("a", {}, "Nothing else that was recorded differs"),
    ],
)
def test_drift_is_shown_beside_what_else_changed(placed, node, change, what):
    result = parity("compare", placed("sound", "a"), later := placed("other", node, **change))

    assert result.status == 1
    assert f"Fail (OutputDrifted) {later} drifted from" in result.output
    assert what in result.output


def test_a_new_build_with_the_same_output_agrees(placed):
    assert compared(placed("sound", "a"), placed("sound", "a", imageDigest="r/s@sha256:2")) == (0, [], [])


def test_real_runs_on_one_machine_name_the_odd_bundle(originals, lab):
    lab.run(experiment())

    assert compared(originals["other"], originals["sound"], lab.bundle)[::2] == (1, [str(originals["other"])])


def test_what_was_compared_with_nothing_is_not_equal(placed):
    sound = placed("sound", "a")

    assert compared(sound, placed("other", "b", device={"model": "X2"})) == (3, ["MissingEvidence"], [])
    assert compared(placed("idless", "a"), placed("idless", "b")) == (3, ["MissingEvidence"], [])
    assert compared(sound, placed("unsteady", "b")) == (3, ["MissingEvidence"], [])


def test_a_clearly_slower_card_is_flagged_and_gates_only_when_asked(placed):
    peers = [placed("sound", "a"), placed("sound", "b", slower=1.02), placed("sound", "c", slower=0.99)]
    slow = placed("sound", "d", slower=1.3)
    result = parity("compare", *peers, slow, "--json")

    assert (result.status, [(f["reason"], f["members"]) for f in result.findings()]) == (
        0,
        [("SlowDevice", [str(slow)])],
    )
    assert compared(*peers, slow, "--max-slowdown=0.2") == (1, ["SlowDevice"], [])
    assert compared(*peers, "--max-slowdown=0.05") == (0, [], [])


@pytest.mark.parametrize("slowdowns", [(1, 5), (1, 1, 5, 5)])
def test_a_limit_on_speed_that_the_peers_cannot_decide_does_not_pass(placed, slowdowns):
    bundles = [placed("sound", f"n{number}", slower=each) for number, each in enumerate(slowdowns)]

    assert compared(*bundles, "--max-slowdown=0.1") == (3, ["TimingUnresolved"], [])


def test_bundles_that_cannot_be_compared_are_refused(placed):
    sound, damaged = placed("sound", "a"), placed("sound", "b")
    (damaged / "summary.json").write_text("{}")

    parity("compare", sound, placed("reseeded", "c")).assert_error(BAD_INPUT, "is not comparable")
    parity("compare", sound, damaged).assert_error(BAD_INPUT, "is not intact")
    parity("compare", sound, f"{sound}/.").assert_error(BAD_INPUT, "would vote twice")
