"""The real SGLang, twice: in float32 with mixed steps, where a batch changes no token, and as it starts by default."""

import httpx
import pytest

from parity_runner.engines.sglang import Sglang
from testbed.engines import sglang
from tests.real import probes, shapes, trials
from tests.real.trials import ATTACHED
from tests.support.bundles import records
from tests.support.cli import COULD_NOT_RUN
from tests.support.softmax import paths_of

GAUGE = ("--enable-metrics", "--decode-log-interval=1")


@pytest.fixture(scope="module")
def url(start):
    flags = (
        f"--dtype float32 --enable-mixed-chunk --chunked-prefill-size {trials.CHUNK}"
        # A model of four layers would fill its JSON with white space.
        " --constrained-json-disable-any-whitespace"
        # With this parser, a required call is held to the tool's schema.
        " --tool-call-parser pythonic"
    )
    return start(sglang.launch(trials.LAYERS).adding(*GAUGE, *flags.split()))


@pytest.fixture(scope="module")
def default_url(start):
    return start(sglang.launch(trials.LAYERS).adding(*GAUGE))


@pytest.fixture(scope="module")
def scripted(start_scripted):
    return start_scripted("sglang")


def test_it_decodes_what_transformers_does(url):
    body = {"text": trials.KNOWN_PROMPT, "sampling_params": {"max_new_tokens": 12, "temperature": 0}}
    reply = httpx.post(f"{url}/generate", json=body, timeout=300, trust_env=False).json()

    assert reply["output_ids"] == trials.KNOWN_TOKENS


@pytest.mark.parametrize("name", trials.SOUND)
@pytest.mark.thorough(but=["matrix", "seeded", "intruder", "cacheHit", "structured", "binary"])
def test_a_workload_passes(lab, url, name):
    trials.run(lab, "sglang", url, trials.SOUND[name]).assert_verdict("Pass", also=ATTACHED)


def test_a_log_a_conversation_and_a_trace_pass(lab, url):
    trials.traffic_passes(lab, "sglang", url)


def test_an_example_shows_its_finding(url):
    trials.shows_its_finding("sglang_seed_beside_greedy", url)


def test_answers_are_as_good_under_load(lab, url):
    result = trials.run(lab, "sglang", url, trials.quiz(lab.directory, url))

    result.assert_verdict("Pass", also=ATTACHED)
    assert result.cell(concurrency=2)["scores"]["answer"] == {"passed": 8, "total": 8}


def test_prefill_and_decode_round_differently(lab, url):
    trials.run(lab, "sglang", url, trials.RESCORED).assert_verdict("Fail", "PrefillDecodeDiffer", also=ATTACHED)


def test_a_tool_call_that_is_cut_short_is_invalid_and_the_run_goes_on(lab, url):
    result = trials.run(lab, "sglang", url, trials.structured("toolCall", concurrency=[1], maxTokens=28))

    result.assert_verdict("Fail", "InvalidOutput", also=ATTACHED)
    assert [block["outcome"] for block in result.json["blocks"]] == ["Complete", "Complete"]
    outputs = [output for wave in records(lab.bundle) for output in wave["outputs"]]
    assert {output["finishReason"] for output in outputs if output.get("toolCalls")} == {"length"}


def test_a_prompt_beyond_the_context_is_refused_in_the_servers_words(lab, url):
    result = trials.run(lab, "sglang", url, {"matrix": {"inputTokens": [2100], "concurrency": [2]}})

    result.assert_error(COULD_NOT_RUN, "2100")


@pytest.mark.thorough
def test_check_finds_that_log_probs_depend_on_the_batch_and_a_plain_script_agrees(lab, url):
    trials.check_finds_batch_dependence("sglang", url, lab.bundle)


@pytest.mark.thorough
def test_an_intruder_shares_no_step_without_mixed_chunks(lab, default_url):
    result = trials.run(lab, "sglang", default_url, trials.SOUND["intruder"])

    result.assert_verdict("Inconclusive", "NotExercised", also=ATTACHED)
    assert "--enable-mixed-chunk" in result.findings("NotExercised")[0]["message"]


def test_a_cache_that_is_said_to_be_off_is_blamed_and_not_the_engine(lab, url):
    """A hit changes the log-probs, so that the references do not repeat."""
    workload = {"matrix": {"inputTokens": [20], "outputTokens": [8], "concurrency": [1]}, "compare": ["logprobs"]}
    result = trials.run(lab, "sglang", url, workload, prefixCache="Disabled")

    assert (result.json["verdict"], result.json["reasons"]) == ("Inconclusive", ["CacheNotIsolated"]), result.findings()


@pytest.mark.parametrize("probe", probes.SGLANG)
def test_the_scripted_reply_has_the_real_shape(url, scripted, probe):
    assert shapes.differences(url, scripted, probes.SGLANG[probe], probes.SGLANG_UNREAD) == []


def test_the_scripted_metrics_are_real_ones(url, scripted):
    assert shapes.metric_differences(url, scripted, [Sglang.running_gauge]) == []


@pytest.mark.thorough
def test_rounding_passes_and_damage_does_not(lab, url):
    trials.rounding_passes_and_damage_does_not(lab, "sglang", url)


@pytest.mark.thorough
def test_its_distance_from_itself_is_that_of_float32(lab, url):
    result = trials.run(lab, "sglang", url, trials.DISTANCE, gates={"maxDistance": {"kl": 1e-6}})

    assert result.json["verdict"] == "Pass", result.findings()
    assert [each["tokens"] for each in paths_of(result, "a").values()] == [48] * 4
