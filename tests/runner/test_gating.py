"""Which findings decide the verdict, and which are only reported."""

import pytest

from tests.support.cli import COULD_NOT_RUN
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, SERIALIZED, arm, experiment, fault

UNPROVEN = {"type": "rngd"}
SECOND_START_DIFFERS = fault("flip-token:start=2")


def gating(result, reason):
    return {finding["gating"] for finding in result.findings(reason)}


@pytest.mark.parametrize("expect", ["BatchDependent", "Observe"])
def test_a_fix_passes_against_a_broken_baseline(lab, expect):
    result = lab.run(experiment(arm("old", BATCH_DEPENDENT, expect=expect), arm("new")))

    result.assert_verdict("Pass", also=("BatchDependent",))
    assert gating(result, "BatchDependent") == {False}
    assert result.json["comparisons"][0]["mismatchRateChange"]["estimate"] == -1


def test_a_baseline_that_does_not_show_the_expected_fault_is_not_reproduced(lab):
    result = lab.run(experiment(arm("old", expect="BatchDependent"), arm("new")))

    result.assert_verdict("Inconclusive", "NotReproduced")
    assert {finding["arm"] for finding in result.findings()} == {"old"}


def test_another_fault_does_not_reproduce_the_expected_one(lab):
    old = arm("old", fault("http-error:batch=2,stream=1,start=1"), expect="BatchDependent")

    lab.run(experiment(old, arm("new"))).assert_verdict("Inconclusive", "NotReproduced", also=("RequestErrors",))


def test_a_fix_that_does_not_work_fails(lab):
    result = lab.run(experiment(arm("old", BATCH_DEPENDENT, expect="BatchDependent"), arm("new", BATCH_DEPENDENT)))

    result.assert_verdict("Fail", "BatchDependent")
    assert {(f["arm"], f["gating"]) for f in result.findings()} == {("old", False), ("new", True)}


def test_a_fix_passes_against_a_baseline_that_crashes_as_expected(lab):
    result = lab.run(experiment(arm("old", fault("exit:batch=2,stream=1"), expect="ServerCrashed"), arm("new")))

    assert (result.status, result.json["verdict"]) == (0, "Pass"), result.findings()
    assert gating(result, "ServerCrashed") == {False}


def test_an_observed_arm_still_has_to_give_evidence(lab):
    result = lab.run(experiment(arm("a"), arm("b", SERIALIZED, expect="Observe")))

    result.assert_verdict("Inconclusive", "ConcurrencyNotReached")


def test_a_fail_outranks_inconclusive(lab):
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT, fault("sticky-cache"))))

    result.assert_verdict("Fail", "BatchDependent", also=("CacheNotIsolated",))


def test_arms_must_agree_even_if_both_are_only_observed(lab):
    result = lab.run(experiment(arm("a", expect="Observe"), arm("b", OTHER_OUTPUT, expect="Observe")))

    result.assert_verdict("Fail", "ArmsDiffer")


def test_arms_may_differ_where_no_group_asks_them_to_agree(lab):
    result = lab.run(experiment(arm("a"), arm("b", OTHER_OUTPUT), gates={"armsAgree": []}))

    result.assert_verdict("Pass", also=("ArmsDiffer",))
    assert result.json["comparisons"][0]["referencesEqual"] is False


def test_a_group_without_the_baseline_is_compared_within_itself(lab):
    arms = arm("a"), arm("b", OTHER_OUTPUT), arm("c")
    result = lab.run(experiment(*arms, gates={"armsAgree": [["c", "b"]]}))

    result.assert_verdict("Fail", "ArmsDiffer")
    assert {finding["arm"] for finding in result.findings() if finding["gating"]} == {"c"}


def test_an_agreement_that_could_not_be_checked_is_no_pass(lab):
    result = lab.run(experiment(arm("a"), arm("b", SECOND_START_DIFFERS, expect="Observe")))

    result.assert_verdict("Inconclusive", "MissingEvidence", also=("NotRepeatable",))


def test_an_arm_that_is_unrepeatable_as_expected_need_not_agree(lab):
    result = lab.run(experiment(arm("a"), arm("b", SECOND_START_DIFFERS, expect="NotRepeatable")))

    assert (result.status, result.json["verdict"]) == (0, "Pass"), result.findings()
    assert gating(result, "NotRepeatable") == {False}


def test_tolerated_reasons_become_caveats(lab):
    reasons = ("ConcurrencyNotReached", "DeviceUnproven", "CacheNotIsolated")
    weak = arm("a", SERIALIZED, fault("sticky-cache"))
    result = lab.run(experiment(weak, accelerator=UNPROVEN, gates={"tolerate": list(reasons)}))

    result.assert_verdict("Pass", also=reasons)
    assert gating(result, None) == {False}


def test_tolerating_one_reason_leaves_the_others_strict(lab):
    weak = arm("a", SERIALIZED, fault("sticky-cache"))
    result = lab.run(experiment(weak, gates={"tolerate": ["ConcurrencyNotReached"]}))

    result.assert_verdict("Inconclusive", "CacheNotIsolated", also=("ConcurrencyNotReached",))


@pytest.mark.parametrize(
    ("arms", "reason"),
    [([arm("a", SECOND_START_DIFFERS)], "NotRepeatable"), ([arm("a"), arm("b", OTHER_OUTPUT)], "ArmsDiffer")],
    ids=["NotRepeatable", "ArmsDiffer"],
)
def test_an_unproven_device_demotes_a_fail_across_blocks(lab, arms, reason):
    result = lab.run(experiment(*arms, accelerator=UNPROVEN))

    result.assert_verdict("Inconclusive", "DeviceUnproven", also=(reason,))
    assert gating(result, reason) == {False}


@pytest.mark.parametrize(
    ("planted", "reason"),
    [(BATCH_DEPENDENT, "BatchDependent"), (fault("flip-token:late=1"), "NotRepeatable")],
)
def test_a_fail_within_one_block_stands_on_an_unproven_device(lab, planted, reason):
    result = lab.run(experiment(arm("a", planted), accelerator=UNPROVEN))

    result.assert_verdict("Fail", reason, also=("DeviceUnproven",))


def test_tolerating_an_unproven_device_does_not_excuse_a_fail_across_blocks(lab):
    gates = {"tolerate": ["DeviceUnproven"]}
    result = lab.run(experiment(arm("a", SECOND_START_DIFFERS), accelerator=UNPROVEN, gates=gates))

    result.assert_verdict("Fail", "NotRepeatable", also=("DeviceUnproven",))


def test_a_fail_found_before_an_early_end_stands(lab):
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT), arm("b", fault("exit-at-start"))))

    result.assert_verdict("Fail", "BatchDependent", also=("Incomplete",))


def test_a_finding_that_does_not_gate_does_not_outrank_an_early_end(lab):
    result = lab.run(experiment(arm("a", BATCH_DEPENDENT, expect="Observe"), arm("b", fault("exit-at-start"))))

    result.assert_verdict("Inconclusive", "Incomplete", also=("BatchDependent",), status=COULD_NOT_RUN)
