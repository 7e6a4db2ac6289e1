"""NotRepeatable, BatchDependent and ArmsDiffer, each told from the others."""

import pytest

from tests.support.specs import BATCH_DEPENDENT, ENGINES, OTHER_OUTPUT, arm, experiment, fault, matrix, quirk

both_engines = pytest.mark.parametrize("engine", ENGINES)


def test_an_output_that_changes_in_a_batch_is_batch_dependent(abba):
    _, result = abba

    result.assert_verdict("Fail", "BatchDependent")
    assert {(f["arm"], f["cell"], f["gating"]) for f in result.findings()} == {("broken", "matrix/in16-out12-c4", True)}


@both_engines
def test_a_changed_id_is_found_though_the_text_is_the_same(lab, engine):
    result = lab.run(experiment(arm("a", fault("flip-id:batch=2,at=11")), engine=engine))

    result.assert_verdict("Fail", "BatchDependent")
    assert result.cell()["tokens"] == {"checks": 4, "mismatches": 4}
    assert result.cell()["text"]["mismatches"] == 0
    assert result.cell()["firstDivergence"]["min"] == 11


@both_engines
def test_changed_text_is_found_though_the_ids_are_the_same(lab, engine):
    result = lab.run(experiment(arm("a", fault("flip-text:batch=2,stream=0,at=0")), engine=engine))

    result.assert_verdict("Fail", "BatchDependent")
    assert result.cell()["tokens"]["mismatches"] == 0
    assert result.cell()["text"] == {"checks": 8, "mismatches": 4}


@both_engines
def test_a_change_in_the_last_token_of_streams_alone_is_found(lab, engine):
    result = lab.run(experiment(arm("a", fault("flip-token:batch=2,stream=1,at=11")), engine=engine))

    result.assert_verdict("Fail", "BatchDependent")
    assert result.cell()["text"] == {"checks": 8, "mismatches": 4}


@both_engines
def test_forgiving_an_incomplete_last_character_forgives_nothing_before_it(lab, engine):
    broken = arm("a", quirk("unicode"), fault("flip-text:batch=2,stream=1,at=16"))
    result = lab.run(experiment(broken, engine=engine, workloads=[matrix(outputs=(18,))]))

    result.assert_verdict("Fail", "BatchDependent")


@both_engines
def test_one_bit_of_one_logprob_is_a_mismatch(lab, engine):
    nudged = arm("a", fault("nudge-logprob:batch=2"))
    result = lab.run(experiment(nudged, engine=engine, compare=["tokens", "text", "logprobs"]))

    result.assert_verdict("Fail", "BatchDependent")
    assert result.cell()["logprobs"] == {"checks": 4, "mismatches": 4}
    assert result.cell()["tokens"]["mismatches"] == 0


def test_logprobs_count_only_in_the_workload_that_compares_them(lab):
    workloads = [matrix("loose"), matrix("bitwise", compare=["logprobs"])]
    result = lab.run(experiment(arm("a", fault("nudge-logprob:batch=2")), workloads=workloads))

    result.assert_verdict("Fail", "BatchDependent")
    assert {finding["cell"] for finding in result.findings()} == {"bitwise/in16-out12-c2"}


def test_a_fault_that_needs_a_large_batch_is_blamed_on_that_cell_alone(lab):
    broken = arm("a", fault("flip-token:batch=5"))
    result = lab.run(experiment(broken, engine="vllm", workloads=[matrix(concurrency=(4, 6))]))

    result.assert_verdict("Fail", "BatchDependent")
    assert {finding["cell"] for finding in result.findings()} == {"matrix/in16-out12-c6"}


def test_batch_dependence_in_only_one_block_is_found(lab):
    result = lab.run(experiment(arm("a", fault("flip-token:batch=2,start=2"))))

    result.assert_verdict("Fail", "BatchDependent")


def test_a_reference_that_changes_after_the_load_is_not_repeatable(lab):
    result = lab.run(experiment(arm("a", fault("flip-token:late=1"))))

    result.assert_verdict("Fail", "NotRepeatable")


def test_a_mismatch_at_concurrency_one_is_not_repeatable(lab):
    broken = arm("a", fault("flip-token:stream=1"))
    result = lab.run(experiment(broken, workloads=[matrix(concurrency=(1,), outputs=(24,))]))

    result.assert_verdict("Fail", "NotRepeatable")


@pytest.mark.parametrize("change", ["flip-token", "flip-id", "flip-text", "nudge-logprob"])
def test_two_starts_of_one_arm_that_differ_are_not_repeatable(lab, change):
    result = lab.run(experiment(arm("a", fault(f"{change}:start=2")), compare=["tokens", "text", "logprobs"]))

    result.assert_verdict("Fail", "NotRepeatable")


def test_a_start_that_differs_is_not_taken_for_an_effect_of_the_arm(lab):
    result = lab.run(experiment(arm("a"), arm("b", fault("flip-token:start=2"))))

    result.assert_verdict("Fail", "NotRepeatable")
    assert {finding["arm"] for finding in result.findings()} == {"b"}


@pytest.mark.parametrize("change", [OTHER_OUTPUT, fault("nudge-logprob")])
def test_repeatable_arms_with_other_references_differ(lab, change):
    result = lab.run(experiment(arm("a"), arm("b", change), engine="vllm", compare=["tokens", "logprobs"]))

    result.assert_verdict("Fail", "ArmsDiffer")
    assert {finding["arm"] for finding in result.findings()} == {"b"}
    assert [comparison["referencesEqual"] for comparison in result.json["comparisons"]] == [False]
    assert [cell["tokens"]["mismatches"] for cell in result.json["cells"]] == [0, 0]


def test_independent_faults_are_all_reported(lab):
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT), arm("b", fault("flip-token:at=1"))))

    result.assert_verdict("Fail", "BatchDependent", "ArmsDiffer")
