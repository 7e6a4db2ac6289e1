"""The second stage runs only where the first shows an effect."""

import pytest

from tests.support.cli import parity
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, arm, experiment, fault, matrix
from tests.support.workloads import small


def staged(first, *args):
    full = matrix("full", inputs=(24,), onlyIfEffect=first["name"])
    arms = arm("a"), arm("b", *args, expect="Observe")
    return experiment(*arms, workloads=[first, full], gates={"armsAgree": []})


def test_without_an_effect_the_second_stage_is_skipped_and_the_report_says_so(lab):
    result = lab.run(staged(matrix()))

    result.assert_verdict("Pass")
    assert (lab.starts(), result.json["skipped"]) == (list("abba"), ["full"])
    assert "full was skipped" in (lab.bundle / "report.html").read_text()
    assert parity("verify", lab.bundle).status == 0


@pytest.mark.parametrize(
    ("first", "planted"),
    [(matrix(), OTHER_OUTPUT), (matrix(), BATCH_DEPENDENT), (small("cache"), fault("flip-token:cached=1"))],
    ids=["references", "rate under load", "rate of lone requests"],
)
@pytest.mark.thorough(but=["references"])
def test_an_effect_brings_on_a_second_stage_of_full_rounds(lab, first, planted):
    result = lab.run(staged(first, planted))

    assert (result.json["verdict"], result.json["skipped"]) == ("Pass", []), result.findings()
    assert lab.starts() == list("abbabaab")
    blocks = {cell["workload"]: [block["index"] for block in cell["perBlock"]] for cell in result.json["cells"]}
    assert blocks == {first["name"]: [1, 2], "full": [4, 7]}
    assert parity("verify", lab.bundle).status == 0


CRASHES = arm("a", fault("exit:batch=2"), expect="ServerCrashed")


def test_a_crash_in_the_first_stage_is_not_taken_for_the_lack_of_an_effect(lab):
    workloads = [matrix(), matrix("full", concurrency=(4,), onlyIfEffect="matrix")]
    result = lab.run(experiment(CRASHES, arm("b", fault("flip-token:batch=4")), workloads=workloads))

    result.assert_verdict("Fail", "BatchDependent", also=("ServerCrashed",))
