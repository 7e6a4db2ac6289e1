"""Shrinking, and the script and the bug report that come of it."""

import json

import pytest

from parity_runner.report.repro.bug_report import code_block, code_span
from tests.repro.artifacts import repro, shrinkings
from tests.support.cli import parity
from tests.support.specs import BATCH_DEPENDENT, arm, experiment, fault, matrix, server
from tests.support.workloads import AWAITS_INTRUDER, small, trial

QUICK = "--step-ms=1"
STICKY = fault("sticky-cache")
PAIR = fault("flip-token:holds=VICTIM,beside=BULLY")


def among(count, victim="one VICTIM and some more words", bully="one two BULLY and some more words"):
    texts = [f"{number} is a prompt like any other" for number in range(count)]
    texts[count // 3], texts[-2] = victim, bully
    return {"name": "w", "prompts": {"texts": texts}, "matrix": {"outputTokens": [12], "concurrency": [count]}}


def reduction(lab):
    (only,) = shrinkings(lab.bundle)
    assert only["reduction"], only
    return only["reduction"]


def report(lab, name="bug-report.md"):
    return (lab.bundle / "repro" / name).read_text()


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm", "sglang", "furiosa-llm", "openai"])
@pytest.mark.thorough(but=["vllm", "llama.cpp"])
def test_a_fault_of_two_requests_in_sixteen_shrinks_to_those_two(lab, scripted, engine):
    result = lab.run(experiment(arm("a", PAIR, QUICK), engine=engine, workloads=[among(16)], shrink=True))
    found = reduction(lab)

    assert result.json["reasons"] == ["BatchDependent"]
    assert [member["request"] for member in found["members"]] == ["w/in-out12/5", "w/in-out12/14"]
    # The prompts end with their marks; the victim's output ends with the flip, and the other's has one token.
    prompts = 2 + 3 if engine == "openai" else 5 + 7 + 2
    assert found["now"] == {"requests": 2, "promptLength": prompts, "outputTokens": 4 + 1}
    assert (found["reproduced"], found["tries"]) == (5, 5)

    faulty, sound = (repro(lab.bundle, scripted(*args, engine=engine)) for args in ([PAIR], []))
    assert (faulty.status, sound.status) == (1, 0), (faulty, sound)
    assert f"request 1 differs from {'character 6' if engine == 'openai' else 'token 3'} on" in faulty.stdout
    for phrase in ("They diverge at token 3", "5 of 5 tries", "margin of 2 nats", PAIR, "python3 repro.py"):
        assert phrase in report(lab)
    assert found["parting"]["expected"] in report(lab)


@pytest.mark.parametrize(
    ("workload", "flags", "kept"),
    [
        (matrix(concurrency=(6,)), [fault("flip-token:batch=3")], {"width": 3}),
        (small("identical"), [fault("flip-token:twins=1")], {"sharesSalt": True}),
        (small("closed-loop", inputTokens=[16, 200]), [fault("flip-token:refill=1")], {"width": 2}),
        (small("cache"), [fault("flip-token:cached=1")], {"reason": "CacheDependent"}),
        (small("intruder", outputTokens=16), [fault("flip-token:intruder=20,at=12"), AWAITS_INTRUDER], {"width": 2}),
        (matrix(), [fault("flip-token:batch=2,stream=1")], {"compare": ["text"]}),
        (matrix(), [fault("flip-token:stream=1")], {"reason": "StreamDiffers", "width": 1}),
        (matrix(compare=["logprobs"]), [fault("nudge-logprob:batch=2")], {"compare": ["logprobs"]}),
        (small("audio"), [BATCH_DEPENDENT, QUICK], {"compare": ["bytes"]}),
    ],
    ids=["width", "twins", "refill", "cache", "intruder", "streams", "lone", "logprobs", "bytes"],
)
@pytest.mark.thorough(but=["width", "cache", "intruder", "streams"])
def test_what_a_fault_needs_is_kept_and_the_script_sends_it(lab, scripted, workload, flags, kept):
    lab.run(trial([workload], *flags, shrink=True))

    assert kept.items() <= reduction(lab).items()
    faulty, sound = (scripted("--chunk=32", "--context=256", *args, engine="vllm") for args in (flags, flags[1:]))
    assert (repro(lab.bundle, faulty).status, repro(lab.bundle, sound, "--tries=2").status) == (1, 0)


@pytest.mark.parametrize("mode", ["Salt", "Reset"])
def test_the_script_keeps_the_cache_out_as_the_run_did(lab, scripted, monkeypatch, mode):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    # The mark keeps a prompt long enough to be cached.
    long = among(4, victim="word " * 12 + "VICTIM")
    document = experiment(arm("a", PAIR, QUICK, prefixCache=mode), engine="vllm", workloads=[long], shrink=True)
    lab.run(document, env={"VLLM_SERVER_DEV_MODE": "1"})
    heeding, deaf = (scripted(fault("flip-token:cached=1"), *more, engine="vllm") for more in ([], [STICKY]))

    assert (repro(lab.bundle, heeding).status, repro(lab.bundle, deaf).status) == (0, 1)


def test_a_flaky_fault_is_shrunk_and_its_rate_is_recorded(lab):
    flaky = arm("a", fault("flip-token:batch=2,every=3"), QUICK)
    lab.run(experiment(flaky, workloads=[matrix(concurrency=(4,), repeats=2)], shrink=True))
    found = reduction(lab)

    assert found["now"]["requests"] == 2
    assert 0 < found["reproduced"] < found["tries"]


@pytest.mark.parametrize(
    ("misfortune", "said", "budget"), [("hang", "the budget of 4s ran out", "4s"), ("exit", "stopped answering", "5m")]
)
@pytest.mark.thorough(but=["exit-"])
def test_a_server_that_hangs_or_dies_in_it_leaves_the_best_so_far_and_the_verdict(lab, misfortune, said, budget):
    # Only shrinking sends three requests together.
    broken = arm("a", BATCH_DEPENDENT, QUICK, fault(f"{misfortune}:width=3"), expect="BatchDependent")
    document = experiment(broken, workloads=[matrix(concurrency=(6,))], shrink=True, timeouts={"shrink": budget})

    lab.run(document).assert_verdict("Pass", also=("BatchDependent",))
    assert reduction(lab)["now"]["requests"] == 6
    assert said in report(lab)


def test_the_gating_arm_comes_first_and_an_arm_that_was_not_shrunk_says_why(lab):
    arms = (
        arm("known", BATCH_DEPENDENT, QUICK, expect="Observe"),
        arm("gated", BATCH_DEPENDENT, QUICK),
        arm("once", fault("flip-token:request=4"), QUICK),
        arm("errors", fault("http-error:batch=2"), QUICK),
    )
    lab.run(experiment(*arms, shrink=True))

    assert sorted(path.name for path in (lab.bundle / "repro").iterdir()) == [
        *("bug-report-errors.md", "bug-report-known.md", "bug-report-once.md", "bug-report.md"),
        *("repro-errors.py", "repro-known.py", "repro-once.py", "repro.py"),
    ]
    assert "--label=gated" in report(lab)
    assert "python3 repro-known.py" in report(lab, "bug-report-known.md")
    assert "`1 failing wave did not differ again" in report(lab, "bug-report-once.md")
    assert "fails beside 1 other request: `HTTP 500" in report(lab, "bug-report-errors.md")
    assert len(shrinkings(lab.bundle)) == 4
    assert parity("verify", lab.bundle).status == 0
    (lab.bundle / "repro" / "repro.py").write_text("")
    assert parity("verify", lab.bundle).status == 1


@pytest.mark.thorough
def test_a_running_server_is_shrunk_only_when_no_block_needs_it_any_more(lab, scripted):
    attached = {"engine": "llama.cpp", "url": scripted(BATCH_DEPENDENT, QUICK, fault("exit:width=3"))}
    expected = {"name": "a", "expect": "BatchDependent"}
    result = lab.run(experiment(expected, server=attached, workloads=[matrix(concurrency=(6,))], shrink=True))

    assert result.json["verdict"] == "Pass"
    assert [each["reduction"]["isRecorded"] for each in shrinkings(lab.bundle)] == [True, False]


def test_prompts_stay_data_secrets_stay_out_and_errors_never_read_as_reproduced(lab, scripted, dead_url):
    odd = "'''\"\"\" ``` \\ \n__import__('os')._exit(7)\n \x1b[2J \u2028 한 VICTIM"
    secret = {"env": [{"name": "SERVER_KEY", "value": "sesame-0123456789"}], "apiKeyEnv": "SERVER_KEY"}
    settings = server("openai", PAIR, QUICK, **secret)
    lab.run(experiment(server=settings, workloads=[among(4, victim=odd)], shrink=True))

    assert json.loads(reduction(lab)["members"][0]["together"]["body"])["prompt"] == odd
    assert "SERVER_KEY='[redacted]'" in report(lab)
    assert "\n````text\n" in report(lab)
    assert not any(b"sesame" in path.read_bytes() for path in lab.bundle.rglob("*") if path.is_file())
    faulty = scripted(PAIR, "--context=256", engine="openai")
    assert repro(lab.bundle, faulty, "--api-key-env=KEY", env={"KEY": "another"}).status == 1
    repro(lab.bundle, faulty, "--model=other").assert_error(2, "`other` does not exist")
    broken = (scripted(fault(f"{name}:batch=2"), "--context=256", engine="openai") for name in ("garbage", "cut"))
    for arguments in ([dead_url], ["nonsense"], [], [faulty, "--api-key-env=UNSET"], *([url] for url in broken)):
        assert repro(lab.bundle, *arguments).status == 2, arguments


def test_no_text_can_close_its_fence():
    assert code_block("a\n`````\n# b\x1b") == "``````text\na\n`````\n# b\\x1b\n``````"
    assert code_span("`a``\n# b") == "``` `a`` # b ```"
