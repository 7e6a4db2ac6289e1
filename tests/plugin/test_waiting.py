"""How a wait ends. Only a sealed Pass of the very object that was created is 0, or green."""

import signal
import subprocess

import pytest

from parity_operator.kubectl import waiting
from tests.plugin.api_server import DROP, refusal
from tests.plugin.resources import EXPERIMENTS, RUNNING, RUNS, SCHEDULES, ended, experiment, junit, schedule
from tests.support.cli import COULD_NOT_RUN, FAIL, INCONCLUSIVE, PARITY, PASS, environment
from tests.support.lab import wait_until
from tests.support.streams import BROKEN, with_streams


@pytest.fixture
def gate(plugin, api, file):
    def gate(*steps, flags=()):
        api.plays(EXPERIMENTS, *steps)
        return plugin("submit", file(experiment()), "--junit", "reports/junit.xml", *flags), junit("reports/junit.xml")

    return gate


@pytest.mark.parametrize(
    ("status", "exit_status", "mark"),
    [
        (ended("Pass"), PASS, "green"),
        (ended("Pass", step="FromALaterRelease"), PASS, "green"),
        (ended("Fail", "BatchDependent"), FAIL, "failure"),
        (ended("Fail", "ServerCrashed", phase="Errored"), FAIL, "failure"),
        (ended("Inconclusive", "DeviceUnproven"), INCONCLUSIVE, "error"),
        (ended("Inconclusive", "Incomplete", phase="Errored", bundle=None), COULD_NOT_RUN, "error"),
        (ended("Pass", phase="Errored"), COULD_NOT_RUN, "error"),
        (ended("Pass", bundle={"url": "s3://parity/unsealed"}), COULD_NOT_RUN, "error"),
        (ended(None), COULD_NOT_RUN, "error"),
        (ended("Splendid"), COULD_NOT_RUN, "error"),
        (ended("Fail", "FromALaterRelease", laterField=1), FAIL, "failure"),
        (ended("Pass", phase="Cancelled", finishedAt="2030-01-01T00:00:00Z"), COULD_NOT_RUN, "error"),
        (ended("Pass", checks="of another type"), COULD_NOT_RUN, "error"),
    ],
)
def test_the_ending_is_the_exit_status_and_the_junit_mark(gate, status, exit_status, mark):
    result, cases = gate(status)

    assert (result.status, cases) == (exit_status, {"verdict": mark})
    assert ("Pass" in result.stdout.partition("\n")[0]) == (exit_status == PASS)


def test_a_wait_outlasts_a_restart_and_says_each_change_once(gate):
    starting = [DROP, DROP, (503, "starting"), refusal(403, "not loaded"), (404, "404 page not found")]

    result, _ = gate(RUNNING, RUNNING, *starting, RUNNING | {"progress": "1/2"}, ended("Pass"))

    assert result.status == PASS
    assert [result.stderr.count(words) for words in ("Running 0/2", "Running 1/2", "reachable again")] == [1, 1, 1]


def test_a_cluster_that_stays_away_ends_the_wait(gate, monkeypatch):
    monkeypatch.setattr(waiting, "_OUTAGE_SECONDS", 0.1)

    result, cases = gate(RUNNING, *[DROP] * 100)

    result.assert_error(COULD_NOT_RUN, "can no longer be followed", "cannot be reached")
    assert cases == {"verdict": "error"}


@pytest.mark.parametrize("ending", ["deleted", "being deleted", "replaced by a Pass"])
def test_a_deleted_experiment_has_no_verdict(gate, api, ending):
    def strike(found):
        if ending == "being deleted":
            found["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
        else:
            api.objects.clear()
        if ending == "replaced by a Pass":
            api.put(EXPERIMENTS, experiment(name=found["metadata"]["name"]) | {"status": ended("Pass")})

    result, cases = gate(RUNNING, strike)

    result.assert_error(COULD_NOT_RUN, "was deleted before it had a result")
    assert cases == {"verdict": "error"}


@pytest.mark.parametrize(
    ("steps", "flag", "words"),
    [([RUNNING | {"verdict": "Pass"}], "--timeout", "no result within 500ms"), ([], "--pickup-timeout", "no operator")],
)
def test_a_limit_ends_the_wait_and_leaves_the_experiment(gate, api, steps, flag, words):
    result, cases = gate(*steps, flags=[flag, "500ms", "--json"])

    result.assert_error(COULD_NOT_RUN, words, "kubectl delete parityexperiments gate-")
    assert (result.stdout, cases, len(api.all(EXPERIMENTS))) == ("", {"verdict": "error"}, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_is_no_pass(api, file, number):
    api.plays(EXPERIMENTS, RUNNING)
    command = [PARITY, "submit", file(experiment()), "--junit", "junit.xml"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(api.requests) > 2, "the wait")
            process.send_signal(number)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()

    assert junit("junit.xml") == {"verdict": "error"}
    if number != signal.SIGKILL:
        assert process.returncode == COULD_NOT_RUN
        assert "interrupted before the experiment gate-" in said and "Traceback" not in said


def test_the_clusters_words_steer_neither_a_terminal_nor_a_ci_system(gate):
    message = "\x1b[2J[red]<x>\n::set-output"

    result, cases = gate(RUNNING | {"message": message}, ended("Fail", "ArmsDiffer", message=message))

    assert cases == {"verdict": "failure"}
    assert all(r"\x1b[2J[red]<x> ::set-output" in stream for stream in (result.stdout, result.stderr))


def test_a_verdict_needs_no_right_to_config_maps(gate, api):
    api.forbidden.add("configmaps")

    result, cases = gate(ended("Pass"))

    assert (result.status, cases) == (PASS, {"verdict": "green"})
    assert "the cells are left out" in result.stderr


@pytest.mark.parametrize(
    ("states", "ending", "exit_status", "marks"),
    [
        (["Pass", "NotCovered"], ended("Pass", evidence="rollup"), PASS, ["green", "green", "skipped"]),
        (["Pass", "Fail"], ended("Fail", "OddDevice", evidence="rollup"), FAIL, ["failure", "green", "failure"]),
        (["Pass", "NotCovered"], ended("Inconclusive", evidence="rollup"), INCONCLUSIVE, ["error", "green", "error"]),
        (["Pass", "Pass"], ended("Inconclusive", phase="Errored"), COULD_NOT_RUN, ["error", "skipped", "skipped"]),
    ],
)
def test_a_triggered_run_has_a_case_for_each_target(plugin, api, states, ending, exit_status, marks):
    api.put(SCHEDULES, schedule() | {"status": {"lastVerdict": "Pass"}})
    targets = [{"node": f"n{number}", "state": state} for number, state in enumerate(states)]
    api.plays(RUNS, {"phase": "Running", "targets": targets}, ending | {"targets": targets})

    result = plugin("trigger", "nightly", "--junit", "junit.xml")

    assert result.status == exit_status
    assert junit("junit.xml") == dict(zip(["verdict", "n0", "n1"], marks, strict=True))
    assert f"n1: {states[1]}" in result.stderr


def test_a_junit_file_on_a_full_device_is_status_4_before_anything_starts(plugin, api, file):
    api.plays(EXPERIMENTS, ended("Pass"))

    plugin("submit", file(experiment()), "--junit", "/dev/full").assert_error(COULD_NOT_RUN, "No space left")


@pytest.mark.parametrize("how", BROKEN)
@pytest.mark.thorough(but=["closed pipe"])
def test_a_wait_that_cannot_be_shown_still_writes_its_junit(api, file, how):
    api.plays(EXPERIMENTS, RUNNING, ended("Fail", "BatchDependent"))

    result = with_streams([PARITY, "submit", file(experiment()), "--junit", "junit.xml"], how, how)

    assert (result.status, junit("junit.xml")) == (COULD_NOT_RUN, {"verdict": "failure"})
