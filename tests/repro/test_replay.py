"""`parity replay`: consent, exit statuses, and each kind of failing wave."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from tests.support.bundles import contents, edit, redo_hashes
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, INCONCLUSIVE, PARITY, PASS, environment, parity
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, SERIALIZED, arm, experiment, fault, matrix
from tests.support.workloads import AWAITS_INTRUDER, small, trial


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A bundle whose one arm depends on the batch, in two blocks and two repeats."""
    with Lab(tmp_path_factory.mktemp("failed")) as lab:
        lab.run(experiment(arm("a", BATCH_DEPENDENT), workloads=[matrix(repeats=2)], timeouts={"unhealthy": "2s"}))
        yield lab


def replay(lab, *args, env=None):
    result = parity("replay", lab.bundle, "--json", *args, env=env)
    assert lab.survivors() == []
    return result


def counts(result):
    return [(wave["reproduced"], wave["sameAsRecorded"], wave["tries"]) for wave in result.json["waves"]]


def forged(failed, lab, **settings):
    shutil.copytree(failed.bundle, lab.bundle)
    header = json.loads((lab.bundle / "experiment.json").read_text())
    header["experiment"]["spec"]["server"] |= settings
    edit(lab.bundle / "experiment.json", **header)
    # An older analysis is not recomputed, and lists no mismatches.
    edit(lab.bundle / "summary.json", analysisVersion=1)
    (lab.bundle / "mismatches.jsonl").unlink()
    redo_hashes(lab.bundle)
    return lab


def test_each_distinct_wave_is_sent_as_recorded_and_the_bundle_is_left_alone(failed):
    before = contents(failed.bundle)
    result = replay(failed, "--yes", "--times=2")
    recorded, sent = failed.bodies(start=1), failed.bodies(start=len(failed.starts()))

    assert (result.status, counts(result)) == (FAIL, [(2, 2, 2)] * 2)
    assert len(sent) == 2 + 2 + 2 * 2 * 2  # warm-ups, references, and two waves of two, twice
    assert all(body in recorded for body in sent)
    assert contents(failed.bundle) == before


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ([OTHER_OUTPUT], PASS, "NotReproduced: 0 of 2 failing waves"),
        ([fault("no-metrics")], PASS, "NotReproduced"),
        ([fault("flip-token:batch=2,at=7")], FAIL, "3 of 3 reproduced, 0 as recorded"),
        ([SERIALIZED], INCONCLUSIVE, "a concurrency of 1, and 2 in the bundle"),
        ([fault("omit-ids")], INCONCLUSIVE, "the server returned no tokens"),
        ([fault("http-error:batch=2")], INCONCLUSIVE, "failed in another way: HTTP 500"),
        ([fault("sticky-cache")], INCONCLUSIVE, "reported a prefix cache hit"),
        ([fault("exit:batch=2")], COULD_NOT_RUN, "the server died"),
        (["--context=8"], COULD_NOT_RUN, "refused the lone request"),
    ],
)
def test_another_server_is_held_against_its_own_references(failed, scripted, flags, status, said):
    result = parity("replay", failed.bundle, "--url", scripted(*flags))

    assert result.status == status, result
    assert said in result.output


def test_without_a_terminal_nothing_starts_and_the_command_is_shown_safely(failed, lab):
    ran = lab.directory / "ran"
    command = ["touch", str(ran), "a\x1b[2K\nb", "$(PLAIN)", "$(MY_TOKEN)", "$(X_TOKEN)"]
    forged(failed, lab, command=command, env=[{"name": "X_TOKEN", "value": "hidden-words"}])
    result = replay(lab, env={"PLAIN": "in plain sight", "MY_TOKEN": "sesame-0123456789"})

    result.assert_error(BAD_INPUT, r"$'a\x1b[2K\nb' 'in plain sight' '$(MY_TOKEN)' hidden-words", "add --yes")
    assert "sesame" not in result.output
    assert not ran.exists()


@pytest.mark.parametrize(("answer", "status"), [(b"yes\n", FAIL), (b"\n", BAD_INPUT)])
@pytest.mark.thorough(but=["-2"])
def test_a_terminal_is_asked(failed, answer, status):
    starts = len(failed.starts())
    ours, theirs = pty.openpty()
    command = [PARITY, "replay", failed.bundle, "--times=1"]
    with subprocess.Popen(command, env=environment(), stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        unasked = len(failed.starts()) - starts
        os.write(ours, answer)
    os.close(ours)

    assert BATCH_DEPENDENT.encode() in shown
    assert (unasked, process.returncode, len(failed.starts()) - starts) == (0, status, status == FAIL)


def test_the_bundles_own_address_and_key_need_consent_and_are_ignored_with_url(failed, lab, scripted, dead_url):
    forged(failed, lab, url=dead_url, apiKeyEnv="MY_KEY")

    replay(lab, env={"MY_KEY": "sesame"}).assert_error(BAD_INPUT, dead_url, "the value of MY_KEY", "add --yes")
    replay(lab, "--yes", env={"MY_KEY": "sesame"}).assert_error(COULD_NOT_RUN, "could not connect")
    assert replay(lab, "--url", scripted(BATCH_DEPENDENT)).status == FAIL


def test_bad_input_is_refused_before_anything_starts(failed, lab):
    starts = failed.starts()
    replay(failed, "--yes", "--arm=b").assert_error(BAD_INPUT, 'no arm "b"')
    replay(failed, "--yes", "--times=0").assert_error(BAD_INPUT, "--times")
    replay(failed, "--yes", "--api-key-env=KEY").assert_error(BAD_INPUT, "--url")

    forged(failed, lab, env=[{"name": "HF_TOKEN", "value": "[redacted]"}])
    replay(lab, "--yes").assert_error(BAD_INPUT, "[redacted] in place of a secret", "--url")
    inputs = lab.bundle / "inputs" / "a.json"
    inputs.symlink_to(inputs.rename(lab.directory / "outside.json"))
    replay(lab, "--yes").assert_error(BAD_INPUT, "is not intact", "inputs/a.json: not a plain file")
    assert failed.starts() == starts


@pytest.mark.parametrize(
    ("reason", "workload", "flags"),
    [
        (
            "BatchDependent",
            small("intruder", outputTokens=16),
            [fault("flip-token:intruder=20,at=12"), AWAITS_INTRUDER],
        ),
        ("CacheDependent", small("cache"), [fault("flip-token:cached=1")]),
        ("PrefillDecodeDiffer", small("rescore"), [fault("nudge-prompt-logprob:at=20")]),
        ("InvalidOutput", small("json"), [fault("say-nothing:role=tool")]),
        ("QualityDropped", small("sums"), [fault("wrong-answer:sum=7,batch=2")]),
        ("RequestErrors", matrix(), [fault("cut:batch=2")]),
        ("ServerCrashed", matrix(), [fault("exit:batch=2")]),
        ("NotRepeatable", matrix(), [fault("flip-token:late=1")]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_failure_reproduces_and_its_fix_does_not(lab, scripted, reason, workload, flags):
    assert lab.run(trial([workload], *flags)).json["reasons"] == [reason]
    again = replay(lab, "--yes", "--times=2")
    fixed = replay(lab, "--times=1", "--url", scripted("--context=1024", "--chunk=32", *flags[1:], engine="vllm"))

    assert (again.status, {*counts(again)}) == (FAIL, {(2, 2, 2)}), again
    assert again.json["waves"][0]["reasons"] == [reason]
    assert fixed.status == PASS, fixed


def test_arms_that_differ_are_started_in_turn_or_held_against_the_record(lab, scripted):
    lab.run(experiment(arm("a"), arm("b", OTHER_OUTPUT)))
    again, fixed = replay(lab, "--yes"), replay(lab, "--url", scripted())

    assert (again.status, counts(again), lab.starts()[4:]) == (FAIL, [(3, 3, 3)] * 2, ["a", "b"])
    assert (fixed.status, fixed.json["waves"][0]["against"]) == (PASS, "the recorded output of a")
    assert replay(lab, "--url", scripted(OTHER_OUTPUT)).status == FAIL

    nothing = replay(lab, "--arm=a")
    assert (nothing.status, nothing.json["outcome"]) == (PASS, "NothingToReplay")


def test_a_difference_between_starts_gets_two_starts(lab):
    lab.run(experiment(arm("a", fault("flip-token:start=2"), fault("flip-token:start=4"))))

    assert counts(replay(lab, "--yes", "--times=1")) == [(1, 1, 1)] * 2
    assert replay(lab, "--yes", "--times=1").status == PASS


def test_a_failure_that_lies_in_no_wave_is_inconclusive(lab):
    lab.run(experiment(arm("a"), arm("b", fault("wrong-answer:sum=7")), workloads=[small("sums")]))
    result = replay(lab)

    assert (result.status, result.json["waves"]) == (INCONCLUSIVE, [])
    assert "b, QualityDropped" in result.json["notReplayable"][0]
