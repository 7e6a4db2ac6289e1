"""Sound servers pass, however they put their bytes on the wire."""

import pytest

from tests.support import bundles
from tests.support.specs import ENGINES, arm, experiment, matrix, quirk

pytestmark = pytest.mark.parametrize("engine", ENGINES)

EVERYTHING = ["tokens", "text", "logprobs"]


def test_the_framing_of_replies_changes_nothing(lab, engine):
    arms = (
        arm("plain"),
        arm("dribbled", quirk("dribble:size=5"), quirk("crlf"), quirk("sse-comments")),
        arm("grouped", quirk("group-tokens"), quirk("close"), quirk("loading")),
    )
    result = lab.run(experiment(*arms, engine=engine, compare=EVERYTHING))

    result.assert_verdict("Pass")
    assert {comparison["equalOutput"] for comparison in result.json["comparisons"]} == {True}
    for cell in result.json["cells"]:
        assert cell["tokens"] == cell["logprobs"] == {"checks": 4, "mismatches": 0}
        assert cell["text"] == {"checks": 8, "mismatches": 0}


def test_hangul_and_line_separators_survive_being_split_across_tokens_and_reads(lab, engine):
    sound = arm("a", quirk("unicode"), quirk("dribble:size=2"))
    result = lab.run(experiment(sound, engine=engine, compare=EVERYTHING, workloads=[matrix(outputs=(16,))]))

    result.assert_verdict("Pass")
    assert result.cell()["text"] == {"checks": 8, "mismatches": 0}
    kept = str(bundles.records(lab.bundle))
    assert "\\u2028" in kept
    assert any("\ud540" <= character <= "\ud57f" for character in kept)
    assert "\ufffd" not in kept


def test_an_output_may_end_in_the_middle_of_a_character(lab, engine):
    one_and_two_bytes_in = matrix(outputs=(18, 19))
    sound = arm("a", quirk("unicode"))
    result = lab.run(experiment(sound, engine=engine, compare=EVERYTHING, workloads=[one_and_two_bytes_in]))

    result.assert_verdict("Pass")
    assert "\ufffd" in str(bundles.records(lab.bundle))
