"""The real llama-server on a cut-down model, whose arithmetic really depends on the batch."""

import pytest

from testbed import model, tools
from tests.repro.artifacts import repro, shrinkings
from tests.support.cli import COULD_NOT_RUN, parity
from tests.support.specs import experiment, matrix

pytestmark = pytest.mark.llama

SHARED_ARGS = "--host $(HOST) --port $(PORT) --offline --metrics -t 1 --cache-ram 0 -c 1024"
DEPENDENT = {"name": "unified", "args": ["-np", "4", "-kvu"]}
INVARIANT = {"name": "split", "args": ["-np", "4", "-no-kvu", "-ub", "16", "-fa", "off"]}
SERIALIZED = {"name": "serial", "args": ["-np", "1"]}


def llama_experiment(*arms, inputs=24, **fields):
    weights = str(model.gguf(layers=2))
    server = {
        "engine": "llama.cpp",
        "command": [str(tools.bin_dir("llama") / "llama-server"), "-m", weights],
        "args": SHARED_ARGS.split(),
        "hashPaths": [weights],
    }
    workload = matrix(inputs=(inputs,), outputs=(16,), concurrency=(4,), repeats=2)
    # Log-probs show a change in the arithmetic long before it flips a token.
    return experiment(*arms, server=server, workloads=[workload], compare=["tokens", "text", "logprobs"], **fields)


@pytest.mark.thorough
def test_a_batch_dependent_arm_is_found_shrunk_and_replayed_and_an_invariant_one_is_not(lab, serve):
    document = llama_experiment(DEPENDENT, INVARIANT, gates={"armsAgree": []}, shrink=True)
    result = lab.run(document)

    assert (result.status, result.json["reasons"]) == (1, ["BatchDependent"]), result.findings()
    assert {finding["arm"] for finding in result.findings() if finding["gating"]} == {"unified"}
    assert result.cell("unified")["logprobs"]["mismatches"] > 0
    for evidence, checks in {"tokens": 16, "logprobs": 16, "text": 32}.items():
        assert result.cell("split")[evidence] == {"checks": checks, "mismatches": 0}
    assert [cell["achievedConcurrency"] for cell in result.json["cells"]] == [4, 4]
    assert parity("verify", lab.bundle).status == 0

    (shrunk,) = (each["reduction"] for each in shrinkings(lab.bundle))
    assert shrunk["now"]["outputTokens"] < shrunk["was"]["outputTokens"]
    command = [*document["spec"]["server"]["command"], *SHARED_ARGS.split()[4:]]
    unified, split = (serve(*command, *each["args"]) for each in (DEPENDENT, INVARIANT))
    assert (repro(lab.bundle, unified, "--tries=50").status, repro(lab.bundle, split).status) == (1, 0)
    assert parity("replay", lab.bundle, "--yes", "--times=1").status == 1
    assert parity("replay", lab.bundle, "--url", split, "--times=2").status == 0


def test_one_slot_matches_only_because_it_serializes(lab):
    result = lab.run(llama_experiment(SERIALIZED))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")
    assert result.cell("serial")["achievedConcurrency"] == 1


def test_a_prompt_beyond_the_context_is_refused_in_the_servers_words(lab):
    result = lab.run(llama_experiment(INVARIANT, inputs=300))

    result.assert_error(COULD_NOT_RUN, "exceeds the available context size")
