"""Signals, resuming, and the processes of a local run."""

import os
import signal
from functools import partial

import pytest

from tests.support import bundles
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, parity
from tests.support.lab import wait_until
from tests.support.specs import arm, experiment, fault, quirk, server

FAMILY = (quirk("grandchild"), quirk("daemon"))


def kill_when_stalled(lab, document):
    with lab.stalled_run(document) as process:
        process.kill()
    lab.release()


def test_the_same_command_resumes_after_sigkill(lab):
    document = experiment(arm("a"), arm("b", lab.stall("start=3,stream=1,batch=2")))
    kill_when_stalled(lab, document)
    before = bundles.contents(lab.bundle / "blocks")
    assert not (lab.bundle / "manifest.json").exists()

    result = lab.run(document)

    result.assert_verdict("Pass")
    assert lab.starts() == ["a", "b", "b", "b", "a"]
    assert bundles.attempts(lab.bundle) == [
        "000-a/attempt-0",
        "001-b/attempt-0",
        "002-b/attempt-0",
        "002-b/attempt-1",
        "003-a/attempt-0",
    ]
    assert bundles.records(lab.bundle / "blocks/002-b/attempt-0")
    assert before.items() <= bundles.contents(lab.bundle / "blocks").items()
    assert parity("verify", lab.bundle).status == 0


def test_a_mismatch_seen_in_an_interrupted_attempt_still_counts(lab):
    once = arm("a", fault("flip-token:start=1,batch=2,stream=0"), lab.stall("start=1,stream=1,batch=2"))
    kill_when_stalled(lab, experiment(once))

    lab.run(experiment(once)).assert_verdict("Fail", "BatchDependent")


def test_other_references_in_an_interrupted_attempt_still_count(lab):
    once = arm("a", fault("flip-token:start=2"), lab.stall("start=2,batch=2"))
    kill_when_stalled(lab, experiment(once))

    lab.run(experiment(once)).assert_verdict("Fail", "NotRepeatable")


def test_a_hashed_file_that_changes_before_resuming_is_noticed(lab):
    weights = lab.directory / "weights.bin"
    weights.write_text("as released")
    document = experiment(arm("a", lab.stall("start=2,batch=2")), server=server(hashPaths=[str(weights)]))
    kill_when_stalled(lab, document)
    weights.write_text("as patched")

    lab.run(document).assert_verdict("Inconclusive", "ProvenanceChanged")


def test_sigkill_leaves_no_server_holding_the_device(lab):
    with lab.stalled_run(experiment(arm("a", lab.stall("batch=2"), *FAMILY))) as process:
        assert len(lab.survivors()) == 3
        process.kill()

    wait_until(lambda: not lab.survivors(), "the orphaned server to end")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
@pytest.mark.thorough(but=["SIGTERM"])
def test_a_signal_stops_every_process_and_leaves_the_bundle_to_resume(lab, number, request):
    # Under nohup the run would inherit an ignored SIGHUP. A handler is not inherited.
    request.addfinalizer(partial(signal.signal, number, signal.signal(number, signal.default_int_handler)))
    document = experiment(arm("a", lab.stall("start=2,batch=2"), *FAMILY))
    with lab.stalled_run(document) as process:
        assert len(lab.survivors()) == 3
        os.killpg(process.pid, number)  # as a terminal does

        assert process.wait(60) == COULD_NOT_RUN
    assert lab.survivors() == []
    assert not (lab.bundle / "manifest.json").exists()

    lab.release()
    lab.run(document).assert_verdict("Pass")
    assert len(lab.starts()) == 3


def test_children_that_outlive_a_crashed_server_are_stopped(lab):
    result = lab.run(experiment(arm("a", fault("exit:batch=2,start=1"), *FAMILY)))

    assert result.json["reasons"] == ["ServerCrashed"]
    assert len(lab.journal("grandchild")) == 4
    assert lab.survivors() == []


def test_a_server_that_ignores_sigterm_is_killed_and_has_not_crashed(lab):
    lab.run(experiment(arm("a", quirk("ignore-sigterm:start=1")))).assert_verdict("Pass")


def test_a_sealed_bundle_is_refused_and_left_alone(lab):
    lab.run(experiment()).assert_verdict("Pass")
    before = bundles.contents(lab.bundle)

    lab.run(experiment()).assert_error(BAD_INPUT, "sealed", "--out")

    assert bundles.contents(lab.bundle) == before
    assert len(lab.starts()) == 2


def test_the_unfinished_bundle_of_another_plan_is_refused(lab):
    stalling = arm("a", lab.stall("batch=2"))
    kill_when_stalled(lab, experiment(stalling))
    before = bundles.contents(lab.bundle)

    lab.run(experiment(stalling, seed=1)).assert_error(BAD_INPUT, "--out")

    assert bundles.contents(lab.bundle) == before


def test_a_directory_of_other_files_is_not_made_into_a_bundle(lab):
    lab.bundle.mkdir()
    (lab.bundle / "notes.txt").write_text("mine")

    lab.run(experiment()).assert_error(BAD_INPUT, "--out")

    assert bundles.contents(lab.bundle) == {"notes.txt": b"mine"}


def test_a_bundle_that_another_run_is_writing_is_refused(lab):
    document = experiment(arm("a", lab.stall("start=1,batch=2")))
    with lab.stalled_run(document) as first:
        second = lab.run(document)
        lab.release()

        assert first.wait(60) == 0
    second.assert_error(BAD_INPUT, "--out")
    assert parity("verify", lab.bundle).status == 0


def test_a_failed_wave_is_stored_before_waiting_to_see_whether_the_server_recovers(lab):
    sick = arm("a", lab.stall("batch=2,at=0"), fault("unhealthy:batch=2"))
    with lab.stalled_run(experiment(sick, timeouts={"unhealthy": "1h"})):
        lab.release()

        wait_until(lambda: "the engine is dead" in str(bundles.records(lab.bundle)), "the wave's record")
