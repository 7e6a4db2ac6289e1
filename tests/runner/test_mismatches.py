"""The smallest difference in each kind of evidence is found through each engine's replies."""

import pytest

from tests.support.specs import ENGINES, arm, experiment, fault, matrix, quirk

both_engines = pytest.mark.parametrize("engine", ENGINES)


def test_an_output_that_changes_in_a_batch_is_batch_dependent(abba):
    _, result = abba

    result.assert_verdict("Fail", "BatchDependent")
    assert {(f["arm"], f["cell"], f["gating"]) for f in result.findings()} == {("broken", "matrix/in16-out12-c4", True)}


@both_engines
def test_a_changed_id_is_found_though_the_text_is_the_same(lab, engine):
    result = lab.run(experiment(arm("a", fault("flip-id:batch=2,at=11")), engine=engine))

    result.assert_verdict("Fail", "BatchDependent")
    # The streams' IDs count too, since they are wrong.
    assert result.cell()["tokens"] == {"checks": 8, "mismatches": 8}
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
