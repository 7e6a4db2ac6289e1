"""Each published study's table is in the Markdown, on a small imitation of the study."""

import pytest
from markdown_it import MarkdownIt

from tests.support.cli import parity
from tests.support.specs import arm, experiment, fault, matrix, server
from tests.support.workloads import AWAITS_INTRUDER, SAMPLED, SUMS_CSV, small


def published(lab, *arms, workloads, flags=(), **fields):
    """The Results table: the arms' figures, by workload and row."""
    result = lab.run(experiment(*arms, server=server("vllm", "--chunk=32", *flags), workloads=workloads, **fields))
    assert result.json["verdict"] == "Pass", result.findings()
    text = parity("report", lab.bundle, "--format=markdown").stdout.partition("## Results")[2].partition("## ")[0]
    rows = []
    for block in MarkdownIt("commonmark").enable("table").parse(text):
        if block.type == "tr_open":
            rows.append([])
        elif block.type == "inline" and block.level > 1:
            rows[-1].append("".join(each.content for each in block.children))
    return {(workload, label): figures for workload, label, *figures in rows}


def test_batch_dependence_by_concurrency_and_the_held_out_scores(lab):
    (lab.directory / "sums.csv").write_text(SUMS_CSV)
    workloads = [matrix(inputs=(16, 24), concurrency=(1, 2, 4)), small("sums")]
    arms = arm("default", fault("flip-token:batch=3,route=completion"), expect="BatchDependent"), arm("candidate")
    table = published(lab, *arms, workloads=workloads, flags=[fault("wrong-answer:sum=3")])

    assert [
        table["matrix", f"outputs that differ, {each}"] for each in ("concurrency 1", "concurrency 4", "in all")
    ] == [
        ["0 of 8", "0 of 8"],
        ["32 of 32", "0 of 32"],
        ["32 of 56", "0 of 56"],
    ]
    assert table["sums", "answer, alone"] == ["6 of 8"] * 2
    assert table["sums", "answer, at concurrency 4"] == ["12 of 16"] * 2
    assert table["matrix", "lone outputs unlike those of default"] == ["-", "0 of 8"]


@pytest.mark.thorough
def test_the_intruders_starts_and_the_prompts_that_differed_in_each_build(lab):
    flips = fault("flip-token:intruder=30,at=20"), fault("flip-token:batch=2,longer=1000")
    arms = arm("main", *flips, expect="BatchDependent"), arm("patch", flips[1], expect="Observe"), arm("both")
    table = published(lab, *arms, workloads=[small("intruder"), small("closed-loop")], flags=[AWAITS_INTRUDER])

    assert table["intruder", "starts with a difference"] == ["2 of 2", "-", "-"]
    assert table["intruder", "earliest difference"][0] == "token 20"
    assert int(table["intruder", "intruder came at token"][0].split()[0]) >= 4
    assert table["closed-loop", "requests that differ"] == ["in1600-out12/1"] * 2 + ["-"]


@pytest.mark.thorough
def test_splits_on_and_off_the_grid_distinct_outputs_and_many_batch_sizes(lab):
    flaws = fault("nudge-logprob:offgrid=1"), fault("flip-token:extends=1")
    workloads = [small("split"), small("prefix"), small("sizes", batchSizes={"from": 1, "to": 9})]
    arms = arm("before", *flaws, expect="BatchDependent"), arm("after")
    table = published(lab, *arms, workloads=workloads, flags=["--slots=9"], compare=["tokens", "text", "logprobs"])

    assert table["split", "outputs that differ, split on the grid"] == ["0 of 4", "0 of 4"]
    assert table["split", "outputs that differ, split off the grid"] == ["2 of 4", "0 of 4"]
    assert [table["split", f"outputs that differ, in {kind}"][0][0] for kind in ("tokens", "log-probs")] == ["0", "2"]
    assert [table["prefix", f"distinct outputs, prefix{length}"] for length in (16, 24)] == [["1", "1"], ["2", "1"]]
    assert table["sizes", "outputs that differ, concurrency 2 to 9"] == ["0 of 176", "0 of 176"]


@pytest.mark.thorough
def test_each_model_of_a_refactor_is_compared_with_its_own_old_path(lab):
    large = fault("flip-token:route=completion")
    arms = arm("small-old"), arm("small-new"), arm("large-old", large), arm("large-new", large)
    long = SAMPLED | {"matrix": SAMPLED["matrix"] | {"outputTokens": [256], "concurrency": [1]}}
    gates = {"armsAgree": [["small-old", "small-new"], ["large-old", "large-new"]]}
    table = published(lab, *arms, workloads=[long, small("audio")], gates=gates)

    assert table["sampled", "lone outputs unlike those of large-old"][:3] == ["-"] * 3
    assert table["sampled", "lone outputs unlike those of large-old"][3].startswith("0 of ")
    assert table["audio", "lone outputs unlike those of large-old"][3] == "0 of 2"
    assert all(float(each) > 0 for each in table["sampled", "time per token, last quarter over first"])


def test_the_old_builds_crashes_and_the_new_ones_valid_replies(lab):
    arms = arm("old", fault("exit:schemas=2"), expect="ServerCrashed"), arm("new")
    pairs = small("json", mix=["json"], concurrency=[2], repeats=3)
    table = published(lab, *arms, workloads=[pairs], gates={"armsAgree": []})

    assert table["all", "starts that crashed"] == ["2 of 2", "0 of 2"]
    assert table["json", "invalid replies, concurrency 2"][1] == "0 of 24"
