"""A dataset's scores, under load and against the baseline's."""

from tests.support.records import analysed
from tests.support.specs import arm, experiment, fault
from tests.support.workloads import small
from tests.verdicts.table import Case, table

CARELESS = arm("b", fault("wrong-answer:sum=7"))

CASES = {
    "scores are compared with those that the baseline got before it crashed": Case(
        experiment(arm("a", fault("exit:batch=2"), expect="ServerCrashed"), CARELESS, workloads=[small("sums")]),
        "Fail QualityDropped",
        also="ServerCrashed",
    ),
    "scores with no baseline to compare them with do not pass": Case(
        experiment(arm("a", fault("exit:request=4"), expect="ServerCrashed"), arm("b"), workloads=[small("sums")]),
        "Inconclusive MissingEvidence",
        also="ServerCrashed",
    ),
    "scores that could not have fallen vouch for nothing": Case(
        experiment(
            workloads=[
                small("sums", pattern="never") | {"name": "never-right"},
                small("sums", maxDrop=4) | {"name": "all-may-drop"},
                small("sums", concurrency=[1]) | {"name": "uncompared"},
            ]
        ),
        "Inconclusive DegenerateOutput MissingEvidence",
        findings=[
            {"workload": "never-right", "reason": "DegenerateOutput"},
            {"workload": "all-may-drop", "reason": "DegenerateOutput"},
            {"workload": "uncompared", "reason": "MissingEvidence"},
        ],
    ),
}


@table(CASES)
def test_scores(case):
    case.check()


def test_an_arm_that_scores_below_the_baseline_has_dropped():
    result = analysed(experiment(arm("a"), CARELESS, workloads=[small("sums", concurrency=[1])]))

    result.assert_verdict("Fail", "QualityDropped")
    assert result.json["statement"] == "b, sums/c1: answer scored 3 of 4, and 4 with a"


def test_a_drop_within_the_allowance_passes_and_is_still_listed():
    result = analysed(experiment(arm("a", fault("never-stop:sum=7,batch=2")), workloads=[small("sums", maxDrop=1)]))

    result.assert_verdict("Pass")
    assert result.cell(concurrency=4)["flipped"] == [{"request": "sums/item3", "mark": "stop", "alone": True}]
