"""Which findings decide the verdict, and which are only reported."""

import pytest

from tests.support.cli import COULD_NOT_RUN
from tests.support.records import analysed
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, SERIALIZED, arm, experiment, fault
from tests.verdicts.table import Case, table

UNPROVEN = {"type": "rngd"}
SECOND_START_DIFFERS = fault("flip-token:start=2")
STICKY = fault("sticky-cache")
WEAK = ["ConcurrencyNotReached", "DeviceUnproven", "CacheNotIsolated"]


@pytest.mark.parametrize("expect", ["BatchDependent", "Observe"])
def test_a_fix_passes_against_a_broken_baseline(expect):
    result = analysed(experiment(arm("old", BATCH_DEPENDENT, expect=expect), arm("new")))

    result.assert_verdict("Pass", also=("BatchDependent",))
    assert {finding["gating"] for finding in result.findings()} == {False}
    assert result.json["comparisons"][0]["mismatchRateChange"]["estimate"] == -1


EXPECTATIONS = {
    "a baseline that does not show the expected fault is not reproduced": Case(
        experiment(arm("old", expect="BatchDependent"), arm("new")),
        "Inconclusive NotReproduced",
        findings=[{"arm": "old"}],
    ),
    "another fault does not reproduce the expected one": Case(
        experiment(arm("old", fault("http-error:batch=2,stream=1,start=1"), expect="BatchDependent"), arm("new")),
        "Inconclusive NotReproduced",
        also="RequestErrors",
    ),
    "a fix that does not work fails": Case(
        experiment(arm("old", BATCH_DEPENDENT, expect="BatchDependent"), arm("new", BATCH_DEPENDENT)),
        "Fail BatchDependent",
        findings=[{"arm": "old", "gating": False}, {"arm": "new", "gating": True}],
    ),
    "a fix passes against a baseline that crashes as expected": Case(
        experiment(arm("old", fault("exit:batch=2,stream=1"), expect="ServerCrashed"), arm("new")),
        "Pass",
        also="ServerCrashed",
        findings=[{"gating": False}],
    ),
    "an observed arm still has to give evidence": Case(
        experiment(arm("a"), arm("b", SERIALIZED, expect="Observe")), "Inconclusive ConcurrencyNotReached"
    ),
}


@table(EXPECTATIONS)
def test_expectations(case):
    case.check()


AGREEMENT = {
    "arms must agree even if both are only observed": Case(
        experiment(arm("a", expect="Observe"), arm("b", OTHER_OUTPUT, expect="Observe")), "Fail ArmsDiffer"
    ),
    "a group without the baseline is compared within itself": Case(
        experiment(arm("a"), arm("b", OTHER_OUTPUT), arm("c"), gates={"armsAgree": [["c", "b"]]}),
        "Fail ArmsDiffer",
        findings=[{"arm": "c", "gating": True}, {"gating": False}],
    ),
    "an agreement that could not be checked is no pass": Case(
        experiment(arm("a"), arm("b", SECOND_START_DIFFERS, expect="Observe")),
        "Inconclusive MissingEvidence",
        also="NotRepeatable",
    ),
    "an arm that is unrepeatable as expected need not agree": Case(
        experiment(arm("a"), arm("b", SECOND_START_DIFFERS, expect="NotRepeatable")),
        "Pass",
        also="NotRepeatable MissingEvidence",
        findings=[{"gating": False}],
    ),
    "arms that are told to agree do not pass uncompared": Case(
        experiment(
            arm("a", fault("flip-token:start=1"), expect="NotRepeatable"), arm("b"), gates={"armsAgree": [["a", "b"]]}
        ),
        "Inconclusive MissingEvidence",
        also="NotRepeatable",
    ),
}


@table(AGREEMENT)
def test_agreement(case):
    case.check()


def test_arms_may_differ_where_no_group_asks_them_to_agree():
    result = analysed(experiment(arm("a"), arm("b", OTHER_OUTPUT), gates={"armsAgree": []}))

    result.assert_verdict("Pass", also=("ArmsDiffer",))
    assert result.json["comparisons"][0]["referencesEqual"] is False


DOUBTS = {
    "tolerated reasons become caveats": Case(
        experiment(arm("a", SERIALIZED, STICKY), accelerator=UNPROVEN, gates={"tolerate": WEAK}),
        "Pass",
        also=" ".join(WEAK),
        findings=[{"gating": False}],
    ),
    "tolerating one reason leaves the others strict": Case(
        experiment(arm("a", SERIALIZED, STICKY), gates={"tolerate": ["ConcurrencyNotReached"]}),
        "Inconclusive CacheNotIsolated",
        also="ConcurrencyNotReached",
    ),
    "an unproven device demotes starts that differ": Case(
        experiment(arm("a", SECOND_START_DIFFERS), accelerator=UNPROVEN),
        "Inconclusive DeviceUnproven",
        also="NotRepeatable",
        findings=[{"reason": "DeviceUnproven"}, {"reason": "NotRepeatable", "gating": False}],
    ),
    "an unproven device demotes arms that differ": Case(
        experiment(arm("a"), arm("b", OTHER_OUTPUT), accelerator=UNPROVEN),
        "Inconclusive DeviceUnproven",
        also="ArmsDiffer",
        findings=[{"reason": "DeviceUnproven"}, {"reason": "ArmsDiffer", "gating": False}],
    ),
    "batch dependence stands on an unproven device": Case(
        experiment(arm("a", BATCH_DEPENDENT), accelerator=UNPROVEN), "Fail BatchDependent", also="DeviceUnproven"
    ),
    "a change within one block stands on an unproven device": Case(
        experiment(arm("a", fault("flip-token:late=1")), accelerator=UNPROVEN),
        "Fail NotRepeatable",
        also="DeviceUnproven",
    ),
    "tolerating an unproven device does not excuse a fail across blocks": Case(
        experiment(arm("a", SECOND_START_DIFFERS), accelerator=UNPROVEN, gates={"tolerate": ["DeviceUnproven"]}),
        "Fail NotRepeatable",
        also="DeviceUnproven",
    ),
}


@table(DOUBTS)
def test_doubts(case):
    case.check()


PRECEDENCE = {
    "a fail outranks inconclusive": Case(
        experiment(arm("a", BATCH_DEPENDENT, STICKY)), "Fail BatchDependent", also="CacheNotIsolated"
    ),
    "a fail found before an early end stands": Case(
        experiment(arm("a", BATCH_DEPENDENT), arm("b", fault("exit-at-start"))),
        "Fail BatchDependent",
        also="Incomplete",
    ),
    "a finding that does not gate does not outrank an early end": Case(
        experiment(arm("a", BATCH_DEPENDENT, expect="Observe"), arm("b", fault("exit-at-start"))),
        "Inconclusive Incomplete",
        also="BatchDependent",
        status=COULD_NOT_RUN,
    ),
}


@table(PRECEDENCE)
def test_precedence(case):
    case.check()
