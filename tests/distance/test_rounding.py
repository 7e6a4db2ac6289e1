"""gates.allowRounding, and what the forensics and gates.noWorse make of the same scoring."""

from dataclasses import replace

import pytest

from parity_runner import api
from parity_runner.analysis.evidence.readings import LogprobReading
from parity_runner.analysis.evidence.rescoring import RescoringEvidence, ScoredSequence, applied_temperature, shifts
from parity_runner.analysis.evidence.rounding import RoundingJudge, _spells
from parity_runner.formats.mismatch import Rescored
from parity_runner.model.output import Output
from parity_runner.model.sampling import Sampling
from testbed import engines
from tests.support.cli import parity
from tests.support.damaging_proxy import DAMAGES, damaging_proxy
from tests.support.softmax import ROUNDS, SCORING_ENGINES, scored
from tests.support.specs import arm, fault, matrix, quirk, server
from tests.traffic.replies import asking, reply

GATE = {"allowRounding": True}
LOAD = matrix(concurrency=(8,), outputs=(24,))
SEEDED = LOAD | {"sampling": {"temperature": 0.8}}


def run(lab, *args, workload=LOAD, gates=GATE, **fields):
    return lab.run(scored(arm("a", *args), workloads=[workload], gates=gates, **fields))


def causes(lab, verdict):
    return " ".join(each.rescored.cause for each in api.read_mismatches(lab.bundle) if each.rescored.verdict == verdict)


@pytest.mark.parametrize("engine", SCORING_ENGINES)
@pytest.mark.parametrize("workload", [LOAD, SEEDED, LOAD | {"compare": ["tokens", "logprobs"]}])
@pytest.mark.thorough(but=["workload0-llama.cpp", "workload1-vllm", "workload2-sglang"])
def test_rounding_passes_and_is_not_called_parity(lab, engine, workload):
    result = run(lab, ROUNDS, engine=engine, workload=workload)

    result.assert_verdict("Pass", also=("BatchDependent",))
    assert result.json["statement"].startswith("This is not parity")
    assert result.json["forensics"][0]["rounding"] == result.json["totals"]["mismatches"] > 0
    assert parity("verify", lab.bundle).status == 0


def test_without_the_gate_the_same_fails_and_is_explained(lab):
    result = run(lab, ROUNDS, gates={})

    result.assert_verdict("Fail", "BatchDependent")
    assert "scored as rounding" in result.json["forensics"][0]["statement"]


@pytest.mark.parametrize(
    ("plant", "workload", "cause"),
    [
        ("splice:batch=2,at=20,stream=1", LOAD, "below the likeliest"),
        ("splice:batch=2,at=0,stream=0", LOAD, "nats"),
        ("splice:repeat=1,at=9", LOAD, "in its reference"),
        ("splice:start=2,at=9", LOAD, "nats"),
        ("skew:start=2,size=3000", LOAD, "nats"),
        ("loop:batch=2", LOAD, "nats"),
        ("garble:batch=2,at=9", LOAD, "log-prob -9999"),
        ("flip-text:batch=2,at=22", LOAD, "text"),
        ("flip-id:batch=2,at=22", LOAD, "nats"),
        ("skew:batch=2,size=1500", LOAD, "nats"),
        ("splice:batch=2,at=12", SEEDED, "nats"),
    ],
)
def test_damage_amid_rounding_is_corrupted(lab, plant, workload, cause):
    result = run(lab, ROUNDS, fault(plant), workload=workload)

    assert result.json["reasons"] == ["Corrupted"], result.findings()
    assert cause in causes(lab, "Corrupted")


def test_the_bound_is_the_servers_own_noise(lab):
    """A margin that a fixed one would let pass is corruption on a server without noise."""
    run(lab, fault("runner-up:batch=2,stream=1"))
    gaps = [each for each in api.read_mismatches(lab.bundle) if 0.15 < each.rescored.gap < 0.5]

    assert gaps
    assert {(each.rescored.verdict, each.kind) for each in gaps} == {("Corrupted", "ConfidentFlip")}


def test_other_weights_under_load_are_not_rounding(lab):
    result = run(lab, fault("skew:batch=2,size=330"))

    assert result.json["verdict"] != "Pass"
    assert result.json["forensics"][0]["rounding"] == 0


def test_the_gate_excuses_no_difference_between_arms(lab):
    result = lab.run(scored(arm("a"), arm("b", fault("skew:size=60")), workloads=[LOAD], gates=GATE))

    result.assert_verdict("Fail", "ArmsDiffer")


def test_two_starts_may_round_differently(lab):
    run(lab, ROUNDS, fault("skew:start=2,size=60")).assert_verdict("Pass", also=("BatchDependent", "NotRepeatable"))


def test_every_start_is_judged(lab):
    plants = fault("skew:start=2,size=20"), fault("splice:start=3,at=2")
    result = run(lab, *plants, workload=matrix(compare=["tokens", "logprobs"]), rounds=2)

    assert result.json["reasons"] == ["Corrupted"]


def test_a_tokenizer_that_changes_between_starts_does_not_stop_the_seal(lab):
    result = run(lab, ROUNDS, fault("omit-ids"), fault("other-tokenizer:start=2"))

    assert result.json["verdict"] != "Pass"
    assert parity("verify", lab.bundle).status == 0


@pytest.mark.parametrize(
    ("spelled", "text", "reasoning", "fits"),
    [
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
            "Yes.",
            "Hm.",
            True,
        ),
        ("<think>\nHm.\n</think>\n\nYes.", "Yes.", "Hm.", True),
        ("Well, it's so .", " Well, it's so.", None, True),
        ("Well, yes.", "yes.", None, False),
        ("Well, yes.", "Well, <pad>yes.", None, False),
        ("<think>Hm.</think>Yes, it is.", "Yes,", "Hm.", False),
    ],
)
def test_whether_tokens_spell_a_reply(spelled, text, reasoning, fits):
    reply = Output(request="r", input_sha256="", sent=0, ended=0, text=text, reasoning=reasoning)

    assert _spells(spelled, reply) is fits


@pytest.mark.parametrize(
    ("candidates", "is_rounding"),
    [
        ([(-0.0067, None, "a"), (-5.0067, None, "b")], True),
        ([(-0.0067, 1, None), (-5.0067, 2, None), (-3.4e38, 3, None)], True),
        ([(-0.0067, 1, None), (-70, 2, None)], False),
    ],
    ids=["candidates without IDs", "a candidate that underflowed", "a candidate that moved"],
)
def test_log_probs_that_sglang_reports_after_a_low_temperature(candidates, is_rounding):
    sample = Output(
        request="w/r",
        input_sha256="",
        sent=0,
        ended=1,
        tokens=[1],
        token_count=1,
        logprobs=[-0.0067],
        candidates=[candidates],
    )
    raw = sample.model_copy(update={"logprobs": [-2.4], "candidates": [[(-2.45, 2, None), (-4.0, 3, None)]]})
    scoring = ScoredSequence(LogprobReading.generated(raw), None)

    (shift,) = shifts(LogprobReading.generated(sample), scoring.reading, applied_temperature(sample, [scoring], 0.01))
    assert (shift < 0.001) == is_rounding


@pytest.mark.parametrize(("shift", "verdict"), [(0.05, "Rounding"), (1e-5, "Unjudged")])
def test_one_sample_that_parts_among_many_needs_log_probs_that_moved_enough(shift, verdict):
    def sample(last, moved):
        top = [(-0.7 + moved, 1, None), (-0.7, 2, None)]
        tokens = [1] * 8 + [last]
        logprobs = [top[each - 1][0] for each in tokens]
        return reply(str(last), tokens=tokens, token_count=9, logprobs=logprobs, candidates=[top] * 9)

    request, evidence = replace(asking(), sampling=Sampling(1)), RescoringEvidence()
    evidence._add_output(request, alone := sample(1, 0), is_lone=True)
    evidence._add_output(request, loaded := sample(2, shift), is_lone=False)

    found = RoundingJudge([evidence])._of_seeds(Rescored(verdict="Rounding", cause=None), alone, loaded)
    assert found.verdict == verdict


def test_a_seed_that_is_lost_under_load_is_not_rounding(lab):
    assert run(lab, fault("mix-seeds:batch=2"), workload=SEEDED).json["reasons"] == ["Corrupted"]
    assert "the same seed" in causes(lab, "Corrupted")


def test_nor_amid_rounding(lab):
    assert run(lab, ROUNDS, fault("mix-seeds:batch=2"), workload=SEEDED).json["reasons"] == ["MissingEvidence"]
    assert "another seed" in causes(lab, "Unjudged")


@pytest.mark.parametrize(
    ("plant", "reasons"),
    [
        (ROUNDS, []),
        (fault("skew:stage=decode,size=2500"), ["Corrupted"]),
        (fault("skew:stage=prefill,repeat=1,size=5000"), ["Corrupted"]),
    ],
)
def test_prefill_against_decode(lab, plant, reasons):
    result = run(lab, plant, workload={"name": "p", "prefillVsDecode": {"inputTokens": [16], "outputTokens": 16}})

    assert result.json["reasons"] == reasons, result.findings()
    assert result.findings("PrefillDecodeDiffer")


@pytest.mark.parametrize(
    ("engine", "args", "cause"),
    [
        ("vllm", (quirk("refuse-scoring"),), "scoring is not supported"),
        ("vllm", (fault("omit-prompt-logprobs"),), "no log-probs"),
        ("openai", (), "an engine that can"),
    ],
)
def test_what_cannot_be_judged_is_missing_evidence(lab, engine, args, cause):
    result = run(lab, ROUNDS, *args, engine=engine, gates=GATE | {"tolerate": ["CacheNotIsolated"]})

    assert (result.status, result.json["reasons"]) == (3, ["MissingEvidence"])
    assert cause in result.json["statement"]


@pytest.mark.parametrize(("plants", "reasons"), [((), []), ((fault("splice:batch=2,at=21"),), ["Corrupted"])])
def test_parts_of_characters_are_judged_without_being_forced(lab, plants, reasons):
    result = run(lab, ROUNDS, quirk("unicode"), *plants, engine="llama.cpp")

    assert result.json["reasons"] == reasons, result.findings()


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.8}])
@pytest.mark.parametrize(("plants", "verdicts"), [((), {"Rounding"}), ((fault("splice:batch=2,at=9"),), {"Corrupted"})])
def test_chat(lab, sampling, plants, verdicts):
    (lab.directory / "items.csv").write_text("prompt,answer\n" + "".join(f"Item {n},x\n" for n in range(8)))
    quality = {"dataset": {"file": "items.csv"}, "concurrency": [8], "maxTokens": 24}
    run(lab, ROUNDS, *plants, workload={"name": "q", "quality": quality, "sampling": sampling})

    assert {each.rescored.verdict for each in api.read_mismatches(lab.bundle)} == verdicts


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.thorough(but=["splice-vllm", "swap-sglang", "repeat-vllm", "truncate-sglang"])
def test_one_damaged_reply_in_50_fails(lab, engine, damage):
    fields = server(engine, "--softmax", "--step-ms=2", ROUNDS)
    launch = engines.Launch((*fields["command"], *fields["args"]), {}, "/v1/models")
    with engines.serving(launch, lab.directory / "log") as url, damaging_proxy(url, 50, [damage]) as (behind, done):
        document = scored({"name": "a"}, workloads=[LOAD], gates=GATE)
        document["spec"]["server"] = {"engine": engine, "url": behind}
        result = lab.run(document)

    assert len(done) == 1
    assert result.json["reasons"] == ["Corrupted"], result.findings()


@pytest.mark.parametrize(
    ("plants", "reasons"), [((), []), ((fault("splice:batch=2,at=20,every=3"),), ["BatchDependent"])]
)
def test_no_worse_goes_by_the_scoring(lab, plants, reasons):
    noisy = quirk("rounds:size=100")
    arms = arm("a", noisy), arm("b", noisy, *plants)
    workload = matrix(concurrency=(8,), outputs=(24,), repeats=2)
    result = lab.run(scored(*arms, workloads=[workload], gates={"noWorse": True}))

    assert result.json["reasons"][:1] == reasons, result.findings()
