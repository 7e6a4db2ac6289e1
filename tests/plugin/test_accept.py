"""Which run `accept` asks for, and which answer it believes."""

import pytest

from tests.plugin.resources import RUNNING, RUNS, SCHEDULES, ended, run, schedule
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS


def answer(name, generation, state):
    since = "2030-01-01T00:00:00Z"
    acceptance = {
        "run": name,
        "generation": generation,
        "state": state,
        "message": "so",
        "since": since,
        "jobAttempt": 0,
    }
    return {"acceptance": acceptance, "observedGeneration": generation}


def operate(api, react):
    """Answers a request only once the command has seen the status from before it."""

    def intercept(request):
        if [(each.method, each.plural) for each in api.requests[-3:]][:2] == [("PATCH", SCHEDULES), ("GET", SCHEDULES)]:
            react(api.objects[SCHEDULES, request.namespace, request.name])

    api.intercept = intercept


def answering(state):
    def react(found):
        found["status"] = answer(found["spec"]["acceptedRun"], found["metadata"]["generation"], state)

    return react


@pytest.fixture
def nightly(api):
    api.put(RUNS, run("nightly-1", ended("Fail", evidence="rollup")))
    api.put(RUNS, run("nightly-2", RUNNING))
    api.put(SCHEDULES, schedule("nightly-big"))
    return api.put(SCHEDULES, schedule() | {"status": {"lastRun": "nightly-1", "lastVerdict": "Fail"}})


@pytest.mark.parametrize(
    ("arguments", "chosen", "words"),
    [
        (["nightly"], ("nightly", "nightly-1"), "latest finished run of nightly is nightly-1, with the verdict Fail"),
        (["run/nightly-1"], ("nightly", "nightly-1"), ""),
        (["nightly-big-7"], ("nightly-big", "nightly-big-7"), "has no run nightly-big-7"),
        (["nightly-manual-ab123"], ("nightly", "nightly-manual-ab123"), "in the store of nightly"),
        (["own", "--schedule", "nightly"], ("nightly", "own"), ""),
    ],
)
def test_a_name_stands_for_one_run_of_one_schedule(plugin, api, nightly, arguments, chosen, words):
    operate(api, answering("Accepted"))

    result = plugin("accept", *arguments, "--json")

    assert (result.status, (result.json["schedule"], result.json["run"])) == (PASS, chosen)
    assert words in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nightly-2"], "has not finished"),
        (["nightly-big"], "has no finished run"),
        (["weekly-1"], 'no run or schedule "weekly-1"'),
        (["nightly-big-x"], "say which with --schedule"),
        (["nightly-1", "--schedule", "nightly-big"], "belongs to the schedule nightly"),
    ],
)
def test_what_cannot_be_accepted_is_not_asked_for(plugin, api, nightly, arguments, words):
    plugin("accept", *arguments).assert_error(BAD_INPUT, words)
    assert {request.method for request in api.requests} == {"GET"}


def test_an_earlier_answer_for_the_same_run_is_not_believed(plugin, api, nightly):
    nightly["spec"]["acceptedRun"] = "nightly-1"
    nightly["status"] = answer("nightly-1", 1, "Accepted")
    operate(api, answering("Refused"))

    result = plugin("accept", "nightly-1")

    assert (result.status, result.stdout) == (FAIL, "Refused: so\n")
    assert [each.body["spec"]["acceptedRun"] for each in api.requests if each.method == "PATCH"] == [None, "nightly-1"]


def overtake(found):
    found["spec"]["acceptedRun"] = "nightly-9"
    found["status"] = answer("nightly-9", 3, "Accepted")


def find_invalid(found):
    ready = {"type": "Ready", "status": "False", "reason": "InvalidSpec", "message": "", "observedGeneration": 2}
    conditions = [ready | {"lastTransitionTime": "2030-01-01T00:00:00Z"}]
    found["status"] = {"observedGeneration": 2, "message": "spec.artifacts: is missing", "conditions": conditions}


@pytest.mark.parametrize(
    ("react", "flags", "words"),
    [
        (overtake, [], "someone changed spec.acceptedRun"),
        (find_invalid, [], "spec.artifacts: is missing"),
        (answering("Pending"), ["--timeout=1s"], "the request is still pending"),
        (lambda _: None, ["--pickup-timeout=1ms"], "no operator picked it up"),
    ],
)
def test_no_answer_is_no_success(plugin, api, nightly, react, flags, words):
    operate(api, react)

    plugin("accept", "nightly-1", *flags).assert_error(COULD_NOT_RUN, words)
