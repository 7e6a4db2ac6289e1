"""A workload that checked nothing, or could not have failed, does not pass."""

import pytest

from tests.support.specs import SERIALIZED, fault, quirk
from tests.support.workloads import AWAITS_INTRUDER, small, trial


def test_an_intruder_that_misses_is_no_evidence(lab):
    result = lab.run(trial([small("intruder", outputTokens=16)], AWAITS_INTRUDER, SERIALIZED))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")
    assert result.cell()["landedAt"] == [None, None]
    assert result.cell()["outputs"]["checks"] == 0


def test_a_target_whose_stream_lacks_what_is_compared_is_no_evidence(lab):
    gappy = quirk("unicode")  # llama-server's streams drop the IDs of tokens that end inside a character
    result = lab.run(trial([small("intruder")], AWAITS_INTRUDER, gappy, engine="llama.cpp", compare=["tokens"]))

    result.assert_verdict("Inconclusive", "MissingEvidence")


@pytest.mark.parametrize(
    ("engine", "flag"),
    [("vllm", "--no-enable-prefix-caching"), ("llama.cpp", fault("deny-hit:cached=1,size=1"))],
    ids=["no hit", "only the start token"],
)
def test_a_cache_hit_must_be_proven(lab, engine, flag):
    result = lab.run(trial([small("cache")], flag, engine=engine))

    result.assert_verdict("Inconclusive", "MissingEvidence")
    assert "showed no cache hit" in result.json["statement"]


def test_a_prompt_without_scores_is_missing_evidence(lab):
    result = lab.run(trial([small("rescore")], fault("omit-prompt-logprobs")))

    result.assert_verdict("Inconclusive", "MissingEvidence")


def test_a_server_that_takes_requests_in_turn_vouches_for_no_workload(lab):
    names = ["split", "prefix", "json", "sums", "audio"]
    result = lab.run(trial([small(name) for name in names], SERIALIZED, "--step-ms=2"))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")
    assert [finding["workload"] for finding in result.findings()] == names


@pytest.mark.parametrize(("planted", "bodies"), [("ignore-input", ['{"input": "a"}', "{}"]), ("degenerate", ["{}"])])
def test_audio_that_is_always_the_same_or_silent_is_degenerate(lab, planted, bodies):
    result = lab.run(trial([small("audio", bodies=bodies, concurrency=[1])], fault(planted)))

    result.assert_verdict("Inconclusive", "DegenerateOutput")


def test_an_intruder_that_is_too_long_for_the_context_is_a_fault_of_the_spec(lab):
    result = lab.run(trial([small("intruder", intruderTokens=[600])], "--context=512"))

    assert (result.status, result.json["reasons"]) == (4, ["Incomplete"])
    assert "refused the lone request" in result.output


def test_chat_requests_get_a_new_salt_in_each_wave(lab):
    lab.run(trial([small("sums")])).assert_verdict("Pass")

    salts = [body["cache_salt"] for body in lab.bodies(start=1)]
    assert len(set(salts)) == 2 + 4 + 2, "two warm-ups, four lone items, and two passes under load"
