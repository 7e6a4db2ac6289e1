"""An experiment that could not run says why, exits 4, and still leaves a sealed bundle."""

import pytest

from tests.support.cli import COULD_NOT_RUN, parity
from tests.support.specs import BATCH_DEPENDENT, ENGINES, arm, experiment, fault, server


def assert_could_not_run(lab, result, *phrases):
    result.assert_error(COULD_NOT_RUN, *phrases)
    result.assert_verdict("Inconclusive", "Incomplete", status=COULD_NOT_RUN)
    assert parity("verify", lab.bundle).status == 0


def test_a_server_that_exits_on_starting_is_quoted_without_waiting_for_the_timeout(lab):
    result = lab.run(experiment(arm("a", fault("exit-at-start")), timeouts={"startup": "1h"}))

    assert_could_not_run(lab, result, "the weights could not be loaded")
    assert lab.starts() == ["a"]


def test_a_server_that_never_becomes_ready_runs_into_the_startup_timeout(lab):
    result = lab.run(experiment(arm("a", fault("never-ready")), timeouts={"startup": "1s"}))

    assert_could_not_run(lab, result, "timeouts.startup")


def test_a_command_that_does_not_exist_is_named(lab):
    result = lab.run(experiment(server=server(command=["no-such-llm-server"])))

    result.assert_error(COULD_NOT_RUN, "no-such-llm-server")


def test_a_hashed_path_that_does_not_exist_is_named(lab):
    result = lab.run(experiment(server=server(hashPaths=[str(lab.directory / "absent.bin")])))

    result.assert_error(COULD_NOT_RUN, "absent.bin")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_lone_request_refused_as_invalid_is_quoted(lab, engine):
    result = lab.run(experiment(arm("a", "--context=20"), engine=engine))

    assert_could_not_run(lab, result, "exceeds the context size")


def test_a_server_of_another_engine_cannot_be_measured(lab):
    result = lab.run(experiment(server=server("vllm") | {"engine": "llama.cpp"}))

    assert_could_not_run(lab, result)


def test_sound_blocks_do_not_make_up_for_a_last_one_that_never_ran(lab):
    result = lab.run(experiment(arm("a", fault("exit-at-start:start=2"))))

    assert_could_not_run(lab, result)
    assert result.cell()["tokens"] == {"checks": 2, "mismatches": 0}


def test_a_fail_found_before_an_early_end_decides_the_exit_status(lab):
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT), arm("b", fault("exit-at-start"))))

    result.assert_verdict("Fail", "BatchDependent", also=("Incomplete",))


def test_the_total_timeout_ends_a_stuck_experiment(lab):
    result = lab.run(experiment(arm("a", fault("hang:batch=2")), timeouts={"total": "2s"}))

    assert_could_not_run(lab, result, "timeouts.total")
