"""No row, space, column or field of a dataset is dropped in silence."""

import csv
import io
import json

import pytest

from parity_runner import api
from parity_runner.loader.datasets import parse_dataset
from tests.support.cli import parity
from tests.support.specs import experiment

ITEMS = {"prompt": ["prompt", "question", "input"], "answer": ["answer"]}
PROMPTS = {"prompt": ["prompt"]}


def read(name, content, columns=ITEMS):
    dataset = parse_dataset(content.encode(), name, columns)
    return [row["prompt"] for row in dataset.rows], " ".join(dataset.warnings)


@pytest.mark.parametrize(
    ("prompts", "warning"),
    [
        (['"Call me Ishmael', "Name a river", 'Is a record 7"', "Name a hill"], "a.tsv:2: its quote is read as text"),
        (['"Never closed', "Name a river"], ""),
        (['"Hello" is a word in what?', 'Say "hi"'], ""),
        (['"Wholly quoted"', 'A 7" record'], ""),
        (["  Indented", "Trailing "], ""),
    ],
)
def test_in_a_plain_tsv_each_line_is_a_row(prompts, warning):
    found, warnings = read("a.tsv", "question\tanswer\n" + "".join(f"{each}\tx\n" for each in prompts))

    assert (found, warnings[: len(warning) or None]) == (prompts, warning)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("order", [["question", "answer"], ["answer", "question"]])
@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ","), ("a.csv", ";")])
def test_what_a_csv_writer_wrote_is_read_back(name, delimiter, order, quoting):
    prompts = ['"Quoted"', 'A 7" record', "def f():\n\treturn 1", "Two\n\nlines", "a\tb, c; d", "  Indented", ' "x"']
    for some in [prompts, *([each] for each in prompts)]:
        writer = csv.DictWriter(text := io.StringIO(), order, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows({"question": each, "answer": "x"} for each in some)

        assert read(name, text.getvalue()) == (some, "")


@pytest.mark.parametrize(
    ("name", "content", "columns", "prompts", "warning"),
    [
        ("a.csv", "answer,question\n4,  Indented\n", ITEMS, ["  Indented"], ""),
        ("a.csv", "answer, question\n4, Padded\n", ITEMS, ["Padded"], ""),
        ("a.csv", "question, answer\n  Indented, 4\n", ITEMS, ["  Indented"], ""),
        ("a.csv", 'answer,question\n4, "Tea, or not"\n', ITEMS, ["Tea, or not"], ""),
        ("a.tsv", "prompt\nTea, or not,\n", PROMPTS, ["Tea, or not,"], ""),
        ("a.tsv", 'prompt\n"One\ntwo"\n', PROMPTS, ["One\ntwo"], "a.tsv:2: its quotes join 2 lines"),
        ("a.csv", 'question,answer\n"One,1\ntwo",2\n', ITEMS, ["One,1\ntwo"], "a.csv:2: its quotes join 2 lines"),
        ("a.tsv", 'question\tanswer\n"Quoted"\t4\n', ITEMS, ["Quoted"], "a.tsv:2: the quotes around a cell"),
        ("a.tsv", 'input\tanswer\n"One\t1\t\nTwo"\t2\n', ITEMS, ['"One', 'Two"'], "a.tsv:2: its quote is read as"),
        ("a.tsv", 'input\tanswer\tx\n"A\t1\nB"\t2\n', ITEMS, ["A\t1\nB"], "a.tsv:2: its quotes join 2 lines"),
        ("a.csv", "First\n\nprompt\nSecond\n", PROMPTS, ["Second"], "a.csv:3: is the header; 1 line above it"),
        ("a.csv", "question,A,B,answer\nWhich?,x,y,0\n", ITEMS, ["Which?"], 'a.csv: "A" and "B" are not used'),
        ("a.csv", "question,input,answer\nSum it,1 2,3\n", ITEMS, ["Sum it"], 'a.csv: "input" is not used'),
        ("a.csv", ",question,answer\n0,Why?,3\n", ITEMS, ["Why?"], "a.csv: a column without a header is not"),
        ("a.csv", "question,answer,notes,\nWhy?,3,,\n", ITEMS, ["Why?"], ""),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b", "tools": [{}]}', PROMPTS, ["a", "b"], 'a.jsonl: "tools" is not'),
        ("a.jsonl", '{"prompt": "a", "system": "s", "max_tokens": 0}', PROMPTS, ["a"], 'a.jsonl: "system" and "max_'),
        ("a.jsonl", '{"prompt": "a", "tools": [], "system": null}', PROMPTS, ["a"], ""),
    ],
)
def test_what_is_left_out_or_in_doubt_is_named(name, content, columns, prompts, warning):
    found, warnings = read(name, content, columns)

    assert (found, warnings[: len(warning) or None]) == (prompts, warning)


def quality(lab, *rows):
    (lab.directory / "items.jsonl").write_text("\n".join(json.dumps({"answer": "4"} | row) for row in rows))
    settings = {"dataset": {"file": "items.jsonl"}, "concurrency": [2], "system": "For all", "maxTokens": 9}
    return experiment(engine="vllm", workloads=[{"name": "q", "quality": settings}])


def test_a_rows_own_settings_are_sent_and_the_rest_is_named_everywhere(lab):
    own = {"question": "First?", "system": "For one", "max_tokens": 7, "choices": ["x", "y"]}
    document = quality(lab, own, {"question": "Second?"})

    result = lab.run(document)

    chats = [entry["body"] for entry in lab.journal("chat", "completion") if "messages" in entry["body"]]
    sent = {(*(each["content"] for each in body["messages"]), body["max_tokens"]) for body in chats}
    assert sent == {("For one", "First?", 7), ("For all", "Second?", 9)}
    file = lab.write(document)
    for said in (result.stderr, result.json["caveats"], parity("plan", file).stderr, api.load(file).warnings):
        assert 'items.jsonl: "choices" is not used' in str(said)


@pytest.mark.parametrize("limit", [0, -1, 1.5, "many", [7], True])
def test_a_limit_that_is_no_number_is_named(lab, limit):
    file = lab.write(quality(lab, {"question": "First?", "max_tokens": limit}, {"question": "Second?"}))

    (warning,) = api.load(file).warnings

    assert warning.startswith('items.jsonl:1: "max_tokens" is not a whole number')
