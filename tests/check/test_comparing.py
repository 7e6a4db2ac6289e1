"""`parity check` with several servers, and its tolerances."""

import json

import pytest

from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS, parity
from tests.support.specs import SERIALIZED, fault, quirk

CAVEAT = ("DeviceUnproven",)
OTHER_WEIGHTS = fault("skew:size=300")
ROUNDS = quirk("rounds:size=100")


@pytest.fixture
def scoring(scripted):
    return lambda *args, engine="llama.cpp": scripted("--softmax", *args, engine=engine)


def spec_for(*words, env=None):
    result = parity("check", *words, "--print-spec", "--json", env=env)
    assert result.status == PASS, result
    return result.json["spec"]


def distances(result):
    return {each["arm"]: each["distance"] for each in result.json["comparisons"] if each.get("distance")}


def test_equal_servers_pass_at_no_distance_by_the_printed_spec(scoring, tmp_path):
    printed = parity("check", scoring("--context=24"), scoring("--context=24"), "--print-spec")
    (file := tmp_path / "check.yaml").write_text(printed.stdout)
    result = parity("run", file, "--json", "--out", tmp_path / "bundle")

    result.assert_verdict("Pass", also=CAVEAT)
    assert "tokens, text and logprobs" in printed.stderr
    assert {each["kl"]["high"] for each in distances(result).values()} == {0}
    assert min(each["sequences"] for each in distances(result).values()) >= 8


@pytest.mark.thorough
def test_other_weights_fail_with_their_distance_first(scoring):
    result = parity("check", *(urls := (scoring(engine="vllm"), scoring(OTHER_WEIGHTS, engine="sglang"))))
    lines = result.stdout.splitlines()

    assert (result.status, lines[0]) == (FAIL, "check: Fail (ArmsDiffer)"), result
    assert lines[1].startswith("Arm sglang gave different output than vllm") and "; KL 0.0" in lines[1]
    assert f"Next: parity check {' '.join(urls)} --out out/check-" in result.stdout


@pytest.mark.thorough
def test_a_limit_takes_the_place_of_parity_for_each_later_server(scoring):
    near, far = scoring(fault("skew:size=20"), engine="sglang"), scoring(OTHER_WEIGHTS)
    result = parity("check", scoring(engine="vllm"), near, far, "--max-distance=0.005", "--json")

    result.assert_verdict("Fail", "TooFar", also=(*CAVEAT, "ArmsDiffer"))
    assert [distances(result)[arm]["outcome"] for arm in ("sglang", "llama.cpp")] == ["Within", "TooFar"]


@pytest.mark.parametrize(
    ("flags", "reasons"), [((), []), ((fault("splice:batch=2,at=5"),), ["Corrupted"])], ids=["rounded", "spliced"]
)
def test_one_server_may_be_allowed_its_rounding(scoring, flags, reasons):
    result = parity("check", scoring(ROUNDS, *flags, engine="vllm"), "--allow-rounding", "--json")

    assert (result.json["reasons"], bool(result.json["totals"]["mismatches"])) == (reasons, True), result.findings()
    assert result.json["statement"].startswith("This is not parity") is not bool(reasons)


def test_a_server_without_log_probs_is_compared_by_what_it_gives(scoring):
    urls = scoring(engine="vllm"), scoring(fault("omit-logprobs"))
    result = parity("check", *urls, "--json")

    result.assert_verdict("Pass", also=CAVEAT)
    assert "No distance can be measured, since there are no log-probs with candidates from llama.cpp" in result.stderr
    assert not distances(result)
    parity("check", *urls, "--max-distance=0.1").assert_error(BAD_INPUT, "no distance can be measured", "llama.cpp")
    parity("check", urls[1], "--allow-rounding").assert_error(BAD_INPUT, "needs log-probs", urls[1])


@pytest.mark.thorough
def test_a_server_without_token_ids_is_compared_by_text_and_still_has_a_distance(scoring):
    baseline = scoring("--context=200", quirk("no-start-token"), engine="vllm")
    result = parity("check", baseline, scoring(OTHER_WEIGHTS, "--context=200", engine="openai"), "--json")

    assert "no token IDs from openai" in result.stderr
    assert result.json["reasons"] == ["ArmsDiffer"], result.findings()
    assert distances(result)["openai"]["kl"]["low"] > 0


def test_another_tokenizer_is_refused(scoring):
    urls = scoring("--context=400", engine="vllm"), scoring(fault("other-tokenizer"), "--context=400", engine="vllm")

    parity("check", *urls).assert_error(BAD_INPUT, f"{urls[1]}: has another tokenizer", "--engine openai")


def test_the_load_fits_the_narrowest_server(scoring):
    spec = spec_for(scoring("--context=4096", engine="vllm"), scoring("--slots=3", "--context=30"))
    batch, distance = spec["workloads"][0]["matrix"], spec["workloads"][1]["distance"]

    assert spec["compare"] == ["tokens", "text"]
    assert batch["concurrency"] == distance["concurrency"] == [3]
    assert max(batch["inputTokens"][0] + batch["outputTokens"][0], 2 * distance["outputTokens"]) < 30


@pytest.mark.thorough
def test_beside_a_server_that_takes_requests_in_turn_all_are_compared_alone(scoring):
    result = parity("check", scoring(engine="vllm"), scoring(SERIALIZED), "--json")

    result.assert_verdict("Pass", also=CAVEAT)
    assert "taken in turn by llama.cpp, so no server's batching is checked" in result.stderr
    assert "no batch" in result.json["statement"]


def test_each_url_may_have_its_own_flags(scoring):
    one, other = scoring(engine="vllm"), scoring("--context=200", engine="vllm")
    words = (
        one,
        "--engine=",
        "--api-key-env=",
        other,
        "--engine=openai",
        "--api-key-env=KEY",
        "--model=scripted/model",
    )
    spec = spec_for(*words, env={"KEY": "a-test-key"})

    assert [(arm["name"], arm["url"], arm["model"], arm.get("apiKeyEnv")) for arm in spec["arms"]] == [
        ("vllm", one, "scripted/model", None),
        ("openai", other, "scripted/model", "KEY"),
    ]
    assert "a-test-key" not in json.dumps(spec)


def test_one_server_is_not_compared_with_itself(scripted):
    url = scripted()
    again = url.replace("127.0.0.1", "localhost")

    parity("check", url, f"{again}/v1").assert_error(BAD_INPUT, "is given twice", "compared with itself")
    parity("check", url, url, "--model=a", "--model=b").assert_error(BAD_INPUT, "answers to any --model")


def test_the_server_that_is_down_is_named(scripted, dead_url):
    parity("check", scripted(), dead_url).assert_error(COULD_NOT_RUN, dead_url, "could not connect")


@pytest.mark.parametrize(
    ("urls", "flags", "words"),
    [
        (17, [], "at most 16"),
        (3, ["--model=a", "--model=b"], "--model: is given 2 times for 3 URLs"),
        (1, ["--max-distance=0.1"], "give a second URL"),
        (2, ["--max-distance=-1"], "not a KL from 0 to 10"),
        (2, ["--max-distance=nan"], "not a KL from 0 to 10"),
        (2, ["--fast"], "unrecognized arguments: --fast"),
    ],
)
def test_bad_arguments_are_refused_before_any_server_is_asked(dead_url, urls, flags, words):
    parity("check", *[dead_url] * urls, *flags).assert_error(BAD_INPUT, words)
