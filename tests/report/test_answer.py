"""The answer with which every format begins, and the one screen that a terminal gets."""

import shlex

import pytest
from rich.cells import cell_len

from parity_runner.formats.caveats import client_bound_caveat, finding_caveat
from parity_runner.formats.fleet import Target
from parity_runner.formats.header import StoredArm
from parity_runner.formats.summary import Count, Finding
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.report.arms import changes_of
from parity_runner.report.markdown import markdown_text
from parity_runner.report.run_answer import run_answer
from parity_runner.report.screen import print_answer
from tests.report.samples import STEERING, Sample, changed, words
from tests.support.cli import FAIL, INCONCLUSIVE, parity
from tests.support.specs import BATCH_DEPENDENT, SERIALIZED, arm, experiment

PASSED = {"verdict": Verdict.PASS, "reasons": [], "findings": []}
NARROW = {"COLUMNS": "80"}


def failing(sample, reason):
    findings = [Finding(reason=reason, arm="broken", message="details " * 200)]
    return sample.varied(verdict=reason.verdict, reasons=[reason], findings=findings)


def expecting(sample, reason, **fields):
    sound, broken = sample.summary.arms
    findings = [Finding(reason=reason, arm="broken", gating=False, message="")]
    return sample.varied(
        **PASSED | {"findings": findings, "arms": [sound, changed(broken, gating=False, expect=reason)]} | fields
    )


def screen(report, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_answer(report)
    return capsys.readouterr().out.splitlines()


def next_command(result):
    (line,) = (each for each in result.stdout.splitlines() if each.startswith("Next: "))
    program, *arguments = shlex.split(line.removeprefix("Next: "))
    assert program == "parity"
    return arguments


def test_a_fail_has_its_figure_and_a_row_for_each_arm_in_every_format(two_arms):
    answer = two_arms.varied().answer

    assert (
        answer.sentence
        == "Arm broken gave different output under load than for the same request alone (16 of 16 outputs)."
    )
    assert answer.columns == ["differ under load", "differ from baseline", "latency ratio"]
    assert [(row.change, row.result, *row.figures[:2], row.alarming) for row in answer.rows] == [
        ("--label=sound", "no fault seen", "0 of 16", "baseline", []),
        ("--label=broken --fault=flip-token:batch=2", "fails", "16 of 16", "0 of 4", ["result", "differ under load"]),
    ]
    for form in ("table", "markdown", "html"):
        text = words(two_arms.report(form))
        in_order = [answer.sentence, answer.advice, "no fault seen", "--fault=flip-token:batch=2", "parity replay"]
        in_order = [*map(markdown_text, in_order)] if form == "markdown" else in_order
        assert sorted(in_order, key=text.index) == in_order


def test_a_pass_of_one_arm_says_that_it_was_compared_with_no_other(two_arms):
    def says_so(**fields):
        return any("only with itself" in each for each in two_arms.varied(**PASSED, **fields).answer.limits)

    assert says_so(arms=two_arms.summary.arms[:1], comparisons=[])
    assert not says_so()


def test_a_pass_that_rests_on_expect_says_what_was_reproduced_and_what_is_free_of_it(two_arms):
    answer = expecting(two_arms, Reason.BATCH_DEPENDENT).answer

    assert answer.sentence == (
        "The fault was reproduced: arm broken gave different output under load than for the same request alone (16 of "
        "16 outputs). Arm sound is free of it: 0 of 16 batched outputs differed under these conditions."
    )
    assert ([row.result for row in answer.rows], "settings of sound" in answer.advice) == (
        ["passes", "fails (expected)"],
        True,
    )
    assert "could have been missed" in answer.limits[0]


def test_the_advice_to_use_a_fix_names_its_cost(two_arms):
    sound, broken = two_arms.summary.arms
    (pair,) = two_arms.summary.comparisons
    fields = {
        "arms": [changed(sound, gating=False, expect="BatchDependent"), broken],
        "findings": [Finding(reason=Reason.BATCH_DEPENDENT, arm="sound", gating=False, message="")],
        "comparisons": [changed(pair, latency_ratio=1.94)],
    }

    assert two_arms.varied(**PASSED | fields).answer.advice.endswith("if that is worth about 1.9 times the latency.")


def test_the_baseline_is_no_fix_for_a_difference_from_itself(two_arms):
    answer = expecting(two_arms, Reason.SLOWER).answer

    assert answer.sentence.endswith("No fix was tested.") and answer.advice.startswith("Add an arm")


def differing(sample, pairs, groups, **fields):
    """Three arms, of which these pairs differ, the later arm first."""
    like = next(each for each in sample.summary.comparisons if each.references.checks)
    comparisons = [
        changed(like, arm=one, against=other, references=Count(checks=4, mismatches=4 * ((one, other) in pairs)))
        for one, other in (("twin", "base"), ("near", "base"), ("near", "twin"))
    ]
    findings = [Finding(reason=Reason.ARMS_DIFFER, arm=one, gating=bool(groups), message="") for one, _ in pairs]
    found = {"verdict": Verdict.FAIL, "reasons": [Reason.ARMS_DIFFER], "findings": findings}
    comparisons = [changed(each, distance=None) for each in comparisons]
    gates = {"max_distance": None, "arms_agree": groups}
    return sample.varied(gates=gates, comparisons=comparisons, **found | fields).answer


@pytest.mark.parametrize(
    ("groups", "start", "results"),
    [
        ([["base", "twin", "near"]], "Arm twin gave different output than base", ["fails", "not proven"]),
        (
            [["base", "near"], ["twin", "near"]],
            "Arm near gave different output than twin",
            ["no fault seen", "fails"],
        ),
    ],
)
def test_an_arm_that_equals_the_baseline_is_not_said_to_differ_from_it(within, groups, start, results):
    gated = ["twin", "near"] if len(groups) == 1 else ["near"]
    findings = [Finding(reason=Reason.ARMS_DIFFER, arm=name, message="") for name in gated]
    answer = differing(within, [("twin", "base"), ("near", "twin")], groups, findings=findings)

    assert answer.sentence == f"{start} for the same requests (4 of 4 outputs)."
    assert [row.result for row in answer.rows[1:]] == results


def test_an_arm_that_differs_from_the_baseline_too_is_no_fix(within):
    base, twin, near = within.summary.arms
    arms = [base, changed(twin, gating=False, expect=Reason.ARMS_DIFFER), near]
    answer = differing(within, [("twin", "base"), ("near", "base")], [], verdict=Verdict.PASS, reasons=[], arms=arms)

    assert answer.sentence.endswith("Arm near showed it too, which the gates allow.")
    assert answer.advice.startswith("Add an arm")


def test_a_pass_does_not_speak_for_an_observed_arm_with_a_fault(within):
    base, twin, near = within.summary.arms
    arms = [base, twin, changed(near, gating=False, expect="Observe", mismatches=1)]
    findings = [Finding(reason=Reason.BATCH_DEPENDENT, arm="near", gating=False, message="")]
    answer = differing(within, [], [["base", "twin", "near"]], **PASSED | {"findings": findings}, arms=arms)

    assert answer.sentence.endswith("under these conditions.")
    assert answer.advice == "The Pass does not cover near, which showed BatchDependent."


def test_the_advice_after_an_early_end_is_about_that_end(two_arms):
    reasons = [Reason.CONCURRENCY_NOT_REACHED, Reason.INCOMPLETE]
    answer = two_arms.varied(verdict=Verdict.INCONCLUSIVE, reasons=reasons, error="it did not start").answer

    assert "ended early" in answer.sentence and answer.advice.startswith("Fix what ended it")


def test_a_pass_says_at_once_what_it_is_not(two_arms):
    sound, _ = two_arms.summary.arms
    unbatched = two_arms.varied(**PASSED, arms=[changed(sound, loaded_waves=0)])
    (pair,) = two_arms.summary.comparisons
    unlike = [changed(pair, references=changed(pair.references, mismatches=4))]

    assert expecting(two_arms, Reason.BATCH_DEPENDENT, gates={"no_worse": True}).answer.sentence.startswith(
        "This is not parity:"
    )
    assert unbatched.answer.sentence.endswith("No batch formed, so batching is untested.")
    assert "differs from the baseline's" in two_arms.varied(**PASSED, comparisons=unlike).answer.sentence


def test_every_reason_has_its_own_sentence_and_advice_within_the_first_five_lines(two_arms, capsys, monkeypatch):
    reports = [failing(two_arms, reason) for reason in Reason]

    assert len({each.answer.sentence for each in reports} - {two_arms.summary.statement}) == len(Reason)
    for report in reports:
        answer, first = report.answer, " ".join(screen(report, capsys, monkeypatch)[:5])
        assert f"{report.headline} {answer.sentence} {answer.advice}" in first and "Upgrade" not in first
        assert "passes" not in [row.result for row in answer.rows]


def test_a_crash_leads_and_not_the_errors_that_came_of_it(two_arms):
    reasons = [Reason.REQUEST_ERRORS, Reason.SERVER_CRASHED]
    findings = [Finding(reason=each, arm="broken", message="") for each in reasons]

    assert "crashed" in two_arms.varied(reasons=reasons, findings=findings).answer.sentence


def test_only_a_caveat_that_the_findings_or_the_cells_restate_is_trimmed(two_arms):
    doubt = Finding(reason=Reason.SEED_IGNORED, arm="sound", gating=False, message="no seed")
    cells = [changed(two_arms.summary.cells[0], client_bound=["latency"])]
    lookalike = "Retry did not gate: timing is client-bound"
    caveats = [finding_caveat(doubt), client_bound_caveat(cells[0].arm, cells), lookalike]

    assert two_arms.varied(findings=[doubt], cells=cells, caveats=caveats).answer.limits == [
        "The runner was short of CPU, which may have moved the latency ratio.",
        "Caveat: sound: no seed.",
        f"Caveat: {lookalike}.",
    ]


@pytest.mark.parametrize(
    "name", ["two_arms", "other_workloads", "hostile", "within", "too_far", "referenced", "corrupted"]
)
def test_a_result_fits_one_screen(name, request):
    bundle = request.getfixturevalue(name).bundle
    text = parity("report", bundle.name, cwd=bundle.parent, env=NARROW).stdout

    assert len(text.splitlines()) <= 38 and max(map(cell_len, text.splitlines())) <= 80, text
    assert not STEERING.search(text)


def test_three_arms_with_everything_wrong_still_fit(within, other_workloads, capsys, monkeypatch):
    names = [each.name for each in within.summary.arms]
    cells = [changed(cell, arm=name, errors=1) for name in names for cell in other_workloads.summary.cells]
    findings = [Finding(reason=each, arm=name, message="한글 " * 300) for each in list(Reason)[:14] for name in names]
    fields = {"verdict": Verdict.FAIL, "reasons": list(Reason)[:14], "caveats": ["a caveat " * 50] * 9}
    lines = screen(within.varied(**fields, findings=findings, cells=cells), capsys, monkeypatch)

    assert len(lines) <= 38 and max(map(cell_len, lines)) <= 80, "\n".join(lines)


def test_the_next_command_runs_as_it_is_printed(lab):
    spec = lab.write(experiment(arm("a", SERIALIZED)))
    doubted = parity("run", spec, "--out=out/my run", cwd=lab.directory)
    lab.write(experiment(arm("a", BATCH_DEPENDENT)))
    failed = parity(*next_command(doubted), cwd=lab.directory)
    replayed = parity(*next_command(failed), "--yes", "--times=1", cwd=lab.directory)

    assert (doubted.status, failed.status, replayed.status) == (INCONCLUSIVE, FAIL, FAIL)
    assert Sample(lab.directory / "out/my run-run2").summary.reasons == ["BatchDependent"]


@pytest.mark.parametrize(
    ("arms", "changes"),
    [
        ([{"args": ["-m", "a.gguf", "-c", "9"]}, {"args": ["-m", "b.gguf", "-c", "9"]}], ["-m a.gguf", "-m b.gguf"]),
        ([{}, {"image": "x:2", "env": [{"name": "A", "value": "b c"}, {"name": "K"}]}], ["", "image: x:2 A='b c' K"]),
        ([{"url": "http://a"}], ["url: http://a"]),
        ([{"args": ["--x", "--no-x"]}, {"args": ["--no-x", "--x"]}], ["--x --no-x", "--no-x --x"]),
        ([{"args": ["--a", "1"]}, {"args": ["--a", "1", "--b\n"]}], ["", "'--b\\n'"]),
    ],
)
def test_an_arms_change_is_what_not_all_arms_have(arms, changes):
    assert [*changes_of([StoredArm(name=str(at), **each) for at, each in enumerate(arms)]).values()] == changes


@pytest.mark.parametrize(
    ("reason", "blamed", "advice", "command"),
    [
        ("OddDevice", True, "Keep work off it", "trigger nightly --node n2"),
        ("OddDevice", None, "No retest has confirmed", "trigger nightly --node n2"),
        ("OutputDrifted", None, "Find out what changed", "fetch r"),
        ("NotComparable", None, "If the spec or the cards changed", "accept r"),
        ("BatchDependent", None, "Fetch the evidence", "fetch r"),
    ],
)
def test_a_run_blames_a_card_only_after_a_retest(reason, blamed, advice, command):
    targets = [Target(node="n1", state="Pass"), Target(node="n2", state="Fail", reasons=(reason,), blamed=blamed)]
    answer = run_answer("nightly", "r", [reason], "the {details}", targets, "-n x")

    assert (answer.advice.startswith(advice), answer.command) == (True, f"kubectl parity {command} -n x")
    assert "the {details}." in (answer.sentence, answer.detail)
