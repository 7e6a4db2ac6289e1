"""A real run notices a queue, a gap in a reply, a changed file and an unknown device, and does not pass."""

import pytest

from tests.support.specs import (
    BATCH_DEPENDENT,
    ENGINES,
    SERIALIZED,
    arm,
    experiment,
    fault,
    matrix,
    quirk,
    server,
)

both_engines = pytest.mark.parametrize("engine", ENGINES)


@both_engines
def test_a_server_that_queues_requests_has_not_reached_concurrency(lab, engine):
    hidden = arm("a", SERIALIZED, BATCH_DEPENDENT)
    result = lab.run(experiment(hidden, engine=engine, workloads=[matrix(concurrency=(4,))]))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")
    assert result.cell()["achievedConcurrency"] == 1


def test_queueing_is_seen_without_a_gauge_even_when_nothing_separates_the_streams(lab):
    result = lab.run(experiment(arm("a", SERIALIZED, "--step-ms=0", fault("no-metrics"))))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")


def test_concurrency_is_proven_by_overlapping_streams_where_there_is_no_gauge(lab):
    result = lab.run(experiment(arm("a", fault("no-metrics")), workloads=[matrix(outputs=(32,))]))

    result.assert_verdict("Pass")
    assert result.cell()["achievedConcurrency"] == 2


def test_overlapping_streams_do_not_vouch_for_a_checked_wave_that_the_gauge_saw_queue(lab):
    result = lab.run(experiment(arm("a", fault("serialize:stream=0")), workloads=[matrix(outputs=(64,))]))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")


def test_one_slot_too_few_falls_short(lab):
    result = lab.run(experiment(arm("a", "--slots=3"), workloads=[matrix(concurrency=(2, 4))]))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")
    assert result.cell(concurrency=4)["achievedConcurrency"] == 3
    assert [cell["concurrencyReached"] for cell in result.json["cells"]] == [True, False]


@pytest.mark.parametrize(
    ("engine", "omission"),
    [
        ("llama.cpp", "omit-ids"),
        ("llama.cpp", "omit-logprobs"),
        ("llama.cpp", "null-logprobs"),
        ("llama.cpp", "omit-text"),
        ("vllm", "omit-ids:batch=2,start=2"),
        ("vllm", "omit-logprobs:batch=2"),
        ("vllm", "null-logprobs"),
        ("vllm", "omit-text"),
    ],
)
def test_what_was_not_returned_is_missing_evidence(lab, engine, omission):
    result = lab.run(experiment(arm("a", fault(omission)), engine=engine, compare=["tokens", "text", "logprobs"]))

    result.assert_verdict("Inconclusive", "MissingEvidence")


@pytest.mark.parametrize(("engine", "script"), [("llama.cpp", []), ("vllm", [quirk("unicode")])], ids=ENGINES)
def test_a_gap_in_the_logprobs_is_excused_only_where_the_engine_skips_part_of_a_character(lab, engine, script):
    gapped = arm("a", fault("skip-logprob:at=0"), *script)
    result = lab.run(experiment(gapped, engine=engine, compare=["logprobs"]))

    result.assert_verdict("Inconclusive", "MissingEvidence")


def test_what_is_not_compared_is_not_missed(lab):
    result = lab.run(experiment(arm("a", fault("omit-ids")), engine="vllm", compare=["text"]))

    result.assert_verdict("Pass")
    assert result.cell()["tokens"] is None


def test_a_hashed_file_that_changes_between_arms_changes_the_provenance(lab):
    weights = lab.directory / "weights.bin"
    weights.write_text("as released")
    arms = arm("a"), arm("b", fault(f"rewrite:start=3,path={weights}"))
    result = lab.run(experiment(*arms, server=server(hashPaths=[str(weights)])))

    result.assert_verdict("Inconclusive", "ProvenanceChanged")
    assert "weights.bin" in result.findings()[0]["message"]


def test_an_accelerator_that_cannot_be_identified_is_unproven(lab):
    lab.run(experiment(accelerator={"type": "rngd"})).assert_verdict("Inconclusive", "DeviceUnproven")
