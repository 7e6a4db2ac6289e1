"""What spares the card: one reference a block, rounds that stop, and weights that are read once."""

import hashlib
import os
import time
from collections import Counter

import pytest

from parity_runner.local import hashing
from tests.support.bundles import records
from tests.support.cli import INCONCLUSIVE, parity
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, arm, experiment, fault, matrix

QUICK = "--step-ms=1"
WIDE = [matrix(inputs=(8, 16, 40), outputs=(8,), concurrency=(8,))]
"""24 references, of which 4 are sent again."""


def alone(lab, role):
    waves = (each for each in records(lab.bundle) if each["role"] == role and not each.get("streamed"))
    return Counter(wave["outputs"][0]["request"] for wave in waves)


def test_a_sound_server_gives_each_reference_once_a_block_and_a_sample_again(lab):
    lab.run(experiment(arm("a", QUICK), workloads=WIDE)).assert_verdict("Pass")

    assert Counter(alone(lab, "before").values()) == {2: 24}
    assert sorted(key.split("/")[1] for key in alone(lab, "after")) == ["in16-out8"] * 2 + ["in40-out8", "in8-out8"]


def test_what_mismatched_is_sent_alone_again_before_the_load_is_blamed(lab):
    result = lab.run(experiment(arm("a", QUICK, fault("flip-token:batch=2,longer=40")), workloads=WIDE))

    result.assert_verdict("Fail", "BatchDependent")
    assert {key: 2 for key in alone(lab, "before") if "in40" in key}.items() <= alone(lab, "after").items()
    assert len(alone(lab, "after")) == 8 + 3


@pytest.mark.parametrize(
    ("plant", "reason"),
    [
        ("flip-token:request=8", "NotRepeatable"),
        ("flip-token:request=8,start=2", "NotRepeatable"),
        ("flip-token:repeat=1,longer=16", "NotRepeatable"),
        ("flip-token:since=45", "NotRepeatable"),
        ("flip-token:since=79", "NotRepeatable"),
        ("flip-token:since=79,longer=40", "NotRepeatable"),
        ("flip-token:late=1", "NotRepeatable"),
        ("flip-token:start=2", "NotRepeatable"),
        ("flip-token:stream=1", "StreamDiffers"),
        ("http-error:request=8", "RequestErrors"),
    ],
)
def test_a_fault_outside_the_sample_or_after_the_load_keeps_its_reason(lab, plant, reason):
    result = lab.run(experiment(arm("a", QUICK, fault(plant)), workloads=WIDE))

    assert (result.json["verdict"], result.json["reasons"]) == ("Fail", [reason]), result.findings()


def rounds_of(result):
    return Counter(block["round"] for block in result.json["blocks"])


@pytest.mark.parametrize(("flags", "verdict"), [((), ["Pass"]), ((BATCH_DEPENDENT,), ["Fail", "BatchDependent"])])
def test_auto_takes_one_round_for_outputs_and_none_after_a_fail(lab, flags, verdict):
    gates = {"maxSlowdown": 0.001} if flags else {}
    result = lab.run(experiment(arm("a", QUICK), arm("b", QUICK, *flags), rounds="Auto", gates=gates))

    assert ([result.json["verdict"], *result.json["reasons"]], rounds_of(result)) == (verdict, {0: 4})
    assert parity("verify", lab.bundle).status == 0


def test_auto_goes_on_while_a_time_is_open_and_stops_at_its_limit(lab):
    result = lab.run(experiment(arm("a"), arm("b"), rounds="Auto", maxRounds=2, gates={"maxSlowdown": 0}))

    if result.json["reasons"] == ["TimingUnresolved"] and "client's own delays" not in result.json["statement"]:
        assert rounds_of(result) == {0: 4, 1: 4}
    assert "Incomplete" not in result.json["reasons"]
    assert parity("verify", lab.bundle).status == 0


def test_auto_stops_once_a_slowdown_is_shown(lab):
    arms = arm("a", "--step-ms=2"), arm("b", "--step-ms=30")
    result = lab.run(experiment(*arms, rounds="Auto", gates={"maxSlowdown": 0.05}))

    assert result.json["reasons"] == ["Slower"], result.findings()
    assert len(rounds_of(result)) < 8


@pytest.mark.parametrize(("flags", "rounds"), [((), {0: 4}), ((OTHER_OUTPUT,), {0: 4, 16: 4})])
def test_under_auto_each_stage_stops_by_itself(lab, flags, rounds):
    workloads = [matrix("screen"), matrix("full", onlyIfEffect="screen")]
    arms = arm("a", QUICK), arm("b", QUICK, *flags)
    result = lab.run(experiment(*arms, rounds="Auto", workloads=workloads, gates={"armsAgree": []}))

    assert (result.json["verdict"], rounds_of(result)) == ("Pass", rounds), result.findings()
    assert parity("verify", lab.bundle).status == 0


def test_auto_resumes_within_its_round_and_a_round_that_was_cut_short_is_no_pass(lab):
    document = experiment(arm("a", QUICK), arm("b", QUICK, lab.stall("start=3,request=2")), rounds="Auto")
    with lab.stalled_run(document) as process:
        process.terminate()
        process.wait()
    result = lab.run(document)

    assert (result.json["verdict"], rounds_of(result)) == ("Pass", {0: 5})


@pytest.mark.thorough
def test_a_survey_of_sixteen_arms_is_reported_and_never_passes(lab):
    arms = [arm(f"a{at}", QUICK, *[BATCH_DEPENDENT] * (at == 9), expect="Observe") for at in range(16)]
    result = lab.run(experiment(*arms, rounds="Once", gates={"armsAgree": []}))

    result.assert_verdict("Inconclusive", "SurveyOnly", also=("BatchDependent",))
    assert [each["name"] for each in result.json["arms"] if each["mismatches"]] == ["a9"]
    assert "nothing could fail" in result.json["statement"]
    assert "could not be rendered" not in (lab.bundle / "report.html").read_text()


def test_one_start_can_fail_and_cannot_pass(lab):
    sound = lab.run(experiment(arm("a", QUICK), rounds="Once", repeat={"times": 3}))
    broken = lab.run(experiment(arm("a", QUICK, BATCH_DEPENDENT), rounds="Once"), out=lab.directory / "broken")

    assert (sound.status, sound.json["reasons"], sound.cell()["outputs"]["checks"]) == (
        INCONCLUSIVE,
        ["SurveyOnly"],
        12,
    )
    assert sound.json["arms"][0]["loadedWaves"] == 6
    assert broken.json["reasons"] == ["BatchDependent"]


def test_a_plan_gives_its_cost_and_a_run_the_time_left(lab):
    document = experiment(arm("a", QUICK), arm("b", QUICK), rounds="Auto", maxRounds=3)
    cost = parity("plan", lab.write(document), "--json").json["cost"]

    # Per block: two warm-ups, two references, a checked and a timed wave of two, and three lone requests.
    assert cost["least"] == {"starts": 4, "promptTokens": 4 * 11 * 16, "decodeSteps": 4 * 9 * 12, "seconds": 249}
    assert cost["most"]["starts"] == 12
    assert "At least about 4 min: 4 server starts" in parity("plan", lab.write(document)).stdout
    assert lab.run(document).stderr.count("left in this round") == 3


def test_weights_are_read_once_and_again_when_anything_touched_them(tmp_path, monkeypatch):
    (file := tmp_path / "weights").write_bytes(b"A")
    os.utime(file, (5, 5))
    time.sleep(0.1 if file.stat().st_ctime_ns % 10**9 else 2.1)
    first, sha256, reads = hashing.hash_path(str(file)), hashlib.sha256, []
    monkeypatch.setattr(hashlib, "sha256", lambda: reads.append(1) or sha256())

    assert (hashing.hash_path(str(file)), reads) == (first, [])
    for content in (b"B", b"C"):
        file.write_bytes(content)
        os.utime(file, (5, 5))
        assert hashing.hash_path(str(file)) == sha256(content).hexdigest()
