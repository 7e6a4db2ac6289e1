"""Each kind of symptom from the run to its script and its replay, on the faulty server and on its sound twin."""

import json

import pytest

from tests.imitations.reports import REPORTS
from tests.repro.artifacts import repro, shrinkings
from tests.support.cli import FAIL, PASS, parity
from tests.support.specs import fault, matrix
from tests.support.workloads import small, trial

SHRINK = {"shrink": True, "timeouts": {"shrink": "1m", "unhealthy": "1s"}}


def reduction(bundle):
    return next(each["reduction"] for each in reversed(shrinkings(bundle)))


def bodies(found):
    steps = [*found["earlier"], found]
    return [[json.loads(member["together"]["body"]) for member in step["members"]] for step in steps]


def report(bundle):
    return (bundle / "repro" / "bug-report.md").read_text()


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def failing(imitation, run, bundle):
    """Runs a workload on a reported fault, and holds the script and the replay to that fault and to its twin."""

    def failing(name, spec=SHRINK, **workload):
        known = REPORTS[name]
        assert run(imitation(*known.flags), engine=known.dialect, spec=spec, **workload).status == FAIL
        twin = imitation(*known.twin)
        results = [repro(bundle, imitation(*known.flags)), repro(bundle, twin, "--tries=2")]
        results += (parity("replay", bundle, "--url", url) for url in (imitation(*known.flags), twin))
        assert [each.status for each in results] == [1, 0, FAIL, PASS], results
        return reduction(bundle)

    return failing


@pytest.mark.thorough
def test_a_fault_of_the_cache_keeps_the_step_that_fills_it(failing, bundle):
    found = failing("adapter-cache", fuzz={"requests": 400})
    (first,), (second,) = bodies(found)

    # Each try has a new prompt, and two adapters may agree on its one token.
    assert (found["reason"], found["tries"]) == ("CacheDependent", 5) and found["reproduced"] >= 2
    assert first.get("lora") != second.get("lora") or first["model"] != second["model"]
    assert "## Step 2: 1 request" in report(bundle)


@pytest.mark.thorough
def test_a_neighbours_field_is_kept_and_the_rest_of_a_conversation_goes(failing):
    def turns(number):
        said = (f"Tell me of ship {number}.", "A ship.", "Go on.", "It sank.")
        return {"conversations": [{"from": ("human", "gpt")[at % 2], "value": text} for at, text in enumerate(said)]}

    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tell a long story. " * 30}]
    rows = [*map(turns, range(3)), {"messages": messages, "frequency_penalty": 2, "user": "someone", "max_tokens": 96}]
    found = failing("neighbour-penalty", rows=rows, traffic={"concurrency": [4], "maxTokens": 48})
    (sent,) = bodies(found)

    assert len(sent) <= 3 < found["was"]["requests"]
    assert any(each["frequency_penalty"] == 2 for each in sent)
    assert all(len(each["messages"]) == 1 and "user" not in each for each in sent)


def test_a_broken_relation_shrinks_with_its_sources(failing, bundle):
    rows = [{"input": [f"item {number} " + "word " * (7 * number % 10) for number in range(8)]}]
    found = failing("embedding-order", rows=rows, traffic={"concurrency": [2]})

    assert len(bodies(found)[0][0]["input"]) == len(found["members"][0]["sources"]) <= 3
    assert "came back in another order" in report(bundle)


@pytest.mark.thorough
def test_a_server_that_stays_dead_leaves_its_last_steps(failing, bundle):
    found = failing("abort-crash", {"shrink": True, "timeouts": {"shrink": "2s", "unhealthy": "1s"}}, fuzz={})

    assert (found["reason"], found["isRecorded"], len(found["earlier"])) == ("ServerCrashed", True, 2)
    for words in ("hung up on after", "was not confirmed", "did not come back within 0.5s"):
        assert words in report(bundle)


@pytest.mark.thorough
def test_a_server_that_comes_back_has_crashed_and_is_shrunk(imitation, run, bundle):
    result = run(imitation(*REPORTS["abort-crash"].flags, "--revive", "0.7"), fuzz={}, spec={"shrink": True})
    found = reduction(bundle)

    assert result.json["reasons"] == ["ServerCrashed"] and "came back" in result.output
    assert (found["isRecorded"], found["now"]["requests"]) == (False, 1)


@pytest.mark.parametrize(
    ("reason", "workload", "flag", "requests"),
    [
        ("ServerCrashed", matrix(concurrency=(6,)), "exit:batch=2", 2),
        ("RequestErrors", matrix(concurrency=(6,)), "cut:batch=2", 2),
        ("InvalidOutput", small("json"), "say-nothing:role=tool", 1),
    ],
    ids=["crash", "error", "invalid"],
)
@pytest.mark.thorough(but=["crash"])
def test_the_other_workloads_shrink_alike_even_where_rounding_is_allowed(
    lab, scripted, reason, workload, flag, requests
):
    gates = {"allowRounding": True} if reason == "RequestErrors" else {}
    lab.run(trial([workload], fault(flag), shrink=True, gates=gates))
    found = reduction(lab.bundle)
    faulty, sound = (scripted("--context=1024", *flags, engine="vllm") for flags in ([fault(flag)], []))

    assert (found["reason"], found["now"]["requests"], found["isRecorded"]) == (reason, requests, False)
    assert (repro(lab.bundle, faulty).status, repro(lab.bundle, sound, "--tries=2").status) == (1, 0)
    assert lab.survivors() == []
