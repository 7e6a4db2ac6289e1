"""`parity check`, from an address to a verdict."""

import pytest
from ruamel.yaml import YAML

from testbed import model, tools
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS, parity
from tests.support.specs import BATCH_DEPENDENT, SERIALIZED, fault

CAVEAT = ("DeviceUnproven",)


def test_a_sound_server_passes_as_often_as_it_is_asked_and_nothing_is_left(scripted, tmp_path):
    url = scripted(engine="vllm")
    first, second = (
        parity("check", f"{url}/v1", *f, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}) for f in (["--json"], [])
    )

    first.assert_verdict("Pass", also=CAVEAT)
    assert "vllm, scripted/model" in first.stderr
    assert second.status == PASS, second
    assert list(tmp_path.iterdir()) == []


def test_a_fault_in_log_probs_alone_fails_and_out_keeps_the_evidence(scripted, tmp_path):
    result = parity("check", scripted(fault("nudge-logprob:batch=2")), "--json", "--out", tmp_path)

    result.assert_verdict("Fail", "BatchDependent", also=CAVEAT)
    assert parity("verify", tmp_path).status == 0


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
def test_a_server_that_serializes_is_inconclusive(scripted, engine):
    result = parity("check", scripted(SERIALIZED, engine=engine), "--json")

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached", also=CAVEAT)


def test_the_printed_spec_keeps_to_what_the_server_gives_and_can_be_planned(scripted, tmp_path):
    url = scripted("--slots=3", fault("omit-logprobs"))
    (file := tmp_path / "check.yaml").write_text(parity("check", url, "--print-spec").stdout)
    spec = YAML(typ="safe").load(file)["spec"]

    assert (spec["server"]["engine"], spec["server"]["url"]) == ("llama.cpp", url)
    assert spec["compare"] == ["tokens", "text"]
    assert spec["workloads"][0]["matrix"]["concurrency"] == [3]
    planned = parity("plan", file)
    assert (planned.status, planned.stderr) == (0, "")


def test_an_unknown_model_is_refused_in_the_servers_words(scripted):
    parity("check", scripted(engine="vllm"), "--model", "other").assert_error(COULD_NOT_RUN, "`other` does not exist")


def test_an_address_where_nothing_listens_is_named(dead_url):
    parity("check", dead_url).assert_error(COULD_NOT_RUN, dead_url, "could not connect")


@pytest.mark.parametrize(
    ("flag", "words"), [("--engine=tgi", "use llama.cpp"), ("--api-key-env=NO_SUCH_KEY", "NO_SUCH_KEY is not set")]
)
def test_a_bad_flag_is_bad_input(dead_url, flag, words):
    parity("check", dead_url, flag).assert_error(BAD_INPUT, words)


@pytest.mark.llama
@pytest.mark.thorough
def test_a_real_llama_server_with_a_shared_cache_fails_and_its_key_is_needed(serve):
    key = "the-right-test-key"
    flags = f"--offline -t 1 --cache-ram 0 -c 256 -np 4 -kvu --api-key {key}".split()
    url = serve(tools.bin_dir("llama") / "llama-server", "-m", model.gguf(layers=2), *flags)

    parity("check", url).assert_error(COULD_NOT_RUN, "wants a key", "--api-key-env")
    wrong = parity("check", url, "--api-key-env=KEY", env={"KEY": "a-wrong-test-key"})
    wrong.assert_error(COULD_NOT_RUN, "refused the key in KEY")
    result = parity("check", url, "--json", "--api-key-env=KEY", env={"KEY": key})

    # In a shared cache, what idle slots still hold moves the log-probs of a lone request too.
    assert (result.status, set(result.json["reasons"]) - {"NotRepeatable"}) == (FAIL, {"BatchDependent"}), result
    assert "test-key" not in wrong.output + result.output


@pytest.mark.parametrize(("engine", "context"), [("sglang", 64), ("openai", 128), ("furiosa-llm", 64)])
def test_a_fault_is_found_through_each_other_engine(scripted, engine, context):
    url = scripted(BATCH_DEPENDENT, "--no-enable-prefix-caching", f"--context={context}", engine=engine)
    result = parity("check", url, "--json")

    assert f": {engine}, " in result.stderr, result
    assert (result.status, result.json["reasons"]) == (FAIL, ["BatchDependent"]), result.findings()
