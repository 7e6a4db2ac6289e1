"""The fuzzer against a batching server. `make bench ARGS=fuzzing` tries every report, and more seeds."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from parity_runner.analysis.evidence.references import references_of
from parity_runner.model.output import Output
from parity_runner.plan import WorkloadPlan
from parity_runner.workloads.fuzz.trace import FuzzTrace
from parity_runner.workloads.kind import WorkloadHistory
from tests.imitations.reports import REPORTS
from tests.support.cli import BAD_INPUT, PARITY, environment, parity
from tests.support.lab import wait_until
from tests.support.specs import arm, experiment, fault
from tests.traffic.replies import asking, verdict_of

# One of each reason, and of each scenario.
CAUGHT = ("abort-crash", "adapter-cache", "neighbour-penalty", "speculative-stop", "host-restore", "stream-quote")
CAUGHT += ("speculative-bias", "cut-character")


def trace(waves):
    return [each["requests"] for each in waves if each.get("repeat")]


@pytest.mark.parametrize("name", CAUGHT)
@pytest.mark.thorough(but=["abort-crash", "speculative-stop"])
def test_a_reported_fault_is_found_with_its_reason(imitation, run, name):
    report = REPORTS[name]
    url = imitation(*report.flags)
    result = run(url, engine=report.dialect, fuzz={"requests": 20_000}, spec={"timeouts": {"unhealthy": "1s"}})

    assert result.json["verdict"] == "Fail" and set(result.json["reasons"]) <= set(report.reasons), result.findings()


def test_a_sound_server_passes_and_the_result_says_what_happened(imitation, tmp_path):
    result = parity(
        "fuzz",
        imitation("--pool", "4096", "--context", "2048"),
        "--requests",
        "1200",
        "--out",
        tmp_path / "out",
        "--json",
    )

    assert verdict_of(result) == ["Pass"], result.findings()
    (server,) = result.json["arms"]
    assert "may crash the server" in result.stderr and "requests if it hits each by itself" in server["statement"]
    assert {each["feature"] for each in server["exercised"] if each["shown"]} >= {
        "preemption",
        "cancelling",
        "adapters",
    }
    assert {each["feature"] for each in server["coverage"] if each["checks"]} >= {"n", "tools", "stop", "embeddings"}
    assert parity("verify", tmp_path / "out").status == 0


@pytest.mark.parametrize(
    ("flags", "verdict"), [((), ["Pass"]), (("--fault", "base-beside-adapter"), ["Fail", "Corrupted"])]
)
@pytest.mark.thorough
def test_allowing_rounding_passes_a_server_that_rounds_and_still_fails_a_fault(imitation, run, flags, verdict):
    result = run(imitation("--rounding", *flags), fuzz={"requests": 700}, spec={"gates": {"allowRounding": True}})

    assert verdict_of(result) == verdict, result.findings()
    assert result.json["totals"]["mismatches"] > 0


def test_what_a_server_refuses_is_not_covered_and_does_not_gate(imitation, run, tmp_path):
    result = run(imitation("--dialect", "openai"), engine="openai", fuzz={"requests": 150})

    assert verdict_of(result) == ["Pass"], result.findings()
    assert "did not cover" in (shown := parity("report", tmp_path / "out", "-v").output)
    assert "images" in shown.partition("did not cover")[2] and "(HTTP 400" in shown.partition(": refused")[2]


@pytest.mark.parametrize(
    ("fields", "count", "differs_alone", "is_compared"),
    [
        ({}, 2, True, True),
        ({"stop": "a"}, 1, False, True),
        ({"stop": "a"}, 2, False, False),
        ({"stop": "a"}, 1, True, False),
        ({"n": 2}, 1, False, False),
    ],
)
def test_what_cannot_be_scored_is_compared_only_out_of_the_reach_of_rounding(fields, count, differs_alone, is_compared):
    context, history = SimpleNamespace(allows_rounding=True, name="w"), WorkloadHistory({}, differs_alone=differs_alone)
    wave = next(FuzzTrace(context, history, 1).check("cell", [asking(**fields)] * count))

    assert (wave.requests[0].check == "reference") is is_compared


@pytest.mark.parametrize(("fields", "differences"), [({"n": 2}, 0), ({"stop": "a"}, 1), ({}, 1)])
def test_several_choices_may_round_differently_in_another_start(fields, differences):
    request = replace(asking(**fields), judged=True)
    workload = WorkloadPlan("w", ("text",), (), (request,), (), None, is_generated=True)

    def start(text):
        output = Output(request=request.key, input_sha256="", sent=0, ended=1, text=text)
        evidence = SimpleNamespace(unstable=set(), references={request.key: output})
        return SimpleNamespace(label=text, workloads={"w": evidence})

    assert len(references_of(workload, [start("a"), start("b")]).between_starts) == differences


@pytest.mark.thorough
def test_every_block_of_every_arm_sends_what_the_first_generated(imitation, run, records):
    assert verdict_of(run(imitation(), imitation(), fuzz={"requests": 200})) == ["Pass"]

    assert len(first := trace(records(0))) > 100
    assert [trace(records(block)) for block in (1, 2, 3)] == [first] * 3


@pytest.mark.thorough
def test_a_run_that_was_killed_goes_on_where_it_was(imitation, records, tmp_path):
    arguments = ("fuzz", imitation(), "--requests", "500", "--out", tmp_path / "out", "--json")
    with subprocess.Popen([PARITY, *arguments], env=environment(None), stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len([*tmp_path.glob("out/blocks/*/*/records-*")]) > 3, "some waves")
        process.kill()
    before = len(trace(records()))

    result = parity(*arguments)

    assert verdict_of(result) == ["Pass"], result.findings()
    assert [each["outcome"] for each in result.json["blocks"]] == ["Interrupted", "Complete"]
    numbers = [each["repeat"] for each in records() if each.get("repeat")]
    assert before > 0 and len(numbers) > before and numbers == sorted({*numbers})


@pytest.mark.parametrize(
    ("flag", "words"), [("--for=5", "with its unit"), ("--requests=0", "from 1"), ("--seed=-1", "from 0")]
)
def test_a_bad_flag_is_bad_input(flag, words):
    parity("fuzz", "http://127.0.0.1:9", flag).assert_error(BAD_INPUT, words)


@pytest.mark.parametrize(
    ("plant", "slots", "verdict", "words"),
    [
        ("status=429,repeat=3,stream=0", 1, ["Inconclusive", "NotExercised"], "away for want of room"),
        ("status=429,repeat=3,stream=0", 8, ["Pass"], "away for want of room"),
        ("status=400,since=30,repeat=1", 8, ["Inconclusive", "NotExercised"], "the server refused"),
        ("status=400", 8, ["Inconclusive", "MissingEvidence"], "accepted no request"),
        ("status=500,since=30,repeat=1", 8, ["Fail", "RequestErrors"], "HTTP 500"),
    ],
)
def test_refusals_are_told_of_and_too_many_leave_no_pass(lab, plant, slots, verdict, words):
    server = arm("a", "--softmax", f"--slots={slots}", fault(f"http-error:{plant}"))
    result = lab.run(
        experiment(server, engine="vllm", workloads=[{"name": "w", "fuzz": {"gentle": True, "requests": 70}}])
    )

    assert verdict_of(result) == verdict, result.findings()
    assert any(words in each["message"] for each in result.json["findings"])
