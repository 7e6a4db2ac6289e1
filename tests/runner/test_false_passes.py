"""Ways in which a fault could be explained away, or a Pass could claim more than was shown."""

import signal

import pytest

from parity_runner.bundle.store import Store
from parity_runner.sealing.seal import seal
from tests.support import bundles
from tests.support.lab import wait_until
from tests.support.specs import arm, experiment, fault, server


def test_interrupting_and_resuming_does_not_erase_a_real_error(lab):
    document = experiment(arm("a", fault("http-error:start=1,request=5"), lab.stall("start=1,request=6,at=11")))
    with lab.stalled_run(document) as process:
        wait_until(lambda: len(lab.bodies()) == 6, "both requests of the wave")
        process.send_signal(signal.SIGINT)
        process.wait(60)
    lab.release()

    result = lab.run(document)

    result.assert_verdict("Fail", "RequestErrors")
    assert result.json["totals"]["errors"] == 1


def test_streams_are_checked_by_their_ids_when_text_is_not_compared(lab):
    result = lab.run(experiment(arm("a", fault("flip-token:batch=2,stream=1")), compare=["tokens"]))

    result.assert_verdict("Fail", "BatchDependent")


def test_a_resumed_run_with_another_command_is_not_one_arm(lab):
    document = experiment(arm("a", lab.stall("start=2,batch=2")), server=server("llama.cpp", "--slots=$(SLOTS)"))
    with lab.stalled_run(document, env={"SLOTS": "8"}) as process:
        process.kill()
    lab.release()

    lab.run(document, env={"SLOTS": "9"}).assert_verdict("Inconclusive", "ProvenanceChanged")


@pytest.mark.parametrize(("error", "reasons"), [("the node was lost", ["Incomplete"]), (None, ["RequestErrors"])])
def test_errors_that_a_dying_runner_could_not_explain_are_void_only_where_no_pass_can_follow(lab, error, reasons):
    sick = arm("a", lab.stall("batch=2,at=0"), fault("unhealthy:batch=2"))
    with lab.stalled_run(experiment(sick, timeouts={"unhealthy": "1h"})):
        lab.release()
        wait_until(lambda: "the engine is dead" in str(bundles.records(lab.bundle)), "the wave's record")

    assert seal(Store(str(lab.bundle)), error).summary.reasons == reasons
