"""Datasets as people and their tools save them."""

import pytest

from parity_runner.base.errors import BadInput
from parity_runner.loader.datasets import parse_dataset
from parity_runner.model.datasets import TOKEN_IDS

ITEMS = {"prompt": ["prompt", "question", "input"], "answer": ["answer"]}
PROMPTS = {"prompt": ["prompt", TOKEN_IDS, "text"]}
TABLE = 'question,answer\n"Café, or tea?",1.10\n'


def rows(name, content, columns=ITEMS):
    return parse_dataset(content if isinstance(content, bytes) else content.encode(), name, columns).rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TABLE),
        ("A.CSV", TABLE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", TABLE.encode("utf-16")),
        ("a.csv", "Held-out set\n\nID;Question ;ANSWER\n1;Café, or tea?;1.10\n;;\n"),
        ("a.tsv", "answer\tinput\n1.10\tCafé, or tea?"),
        ("a.jsonl", '\n{"question": "Caf\\u00e9, or tea?", "answer": 1.10, "tags": {"a": []}}\r\n\n'),
        ("a.jsonl", '{"prompt": null, "question": "Café, or tea?", "answer": "1.10"}'),
    ],
)
def test_every_spelling_gives_the_same_row(name, content):
    assert rows(name, content) == [{"prompt": "Café, or tea?", "answer": "1.10"}]


def test_a_prompt_keeps_its_unusual_spaces():
    assert rows("a.txt", " one\u00a0two\u2028three \n", PROMPTS) == [{"prompt": " one\u00a0two\u2028three "}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"prompt": [15, 7]}'),
        ("a.jsonl", '{"token_ids": [15, 7]}'),
        ("a.csv", 'tokenIds\n"[15, 7]"'),
        ("a.csv", "Token IDs\n15 7"),
    ],
)
def test_token_ids_are_not_taken_for_text(name, content):
    assert rows(name, content, PROMPTS) == [{"prompt": [15, 7]}]


@pytest.mark.parametrize(
    ("name", "content", "columns", "words"),
    [
        ("a.csv", "question,input,answer\n,some context,4", ITEMS, 'a.csv:2: "question" is empty'),
        ("a.csv", "question,answer\nCoffee, or tea?,4", ITEMS, "a.csv:2: has more cells than the header"),
        ("a.csv", 'question,answer\n"Open,4', ITEMS, "a.csv:2: not valid CSV"),
        ("a.csv", "question,answer,answer\nq,4,5", ITEMS, 'has "answer" twice'),
        ("a.csv", "question,answer\n", ITEMS, "has no rows"),
        ("a.csv", "q,a\n1,2", ITEMS, "no row is a header"),
        ("a.csv", TABLE.encode("cp1252"), ITEMS, "a.csv:2: not UTF-8"),
        ("a.csv", "tokenIds\n15 seven", PROMPTS, "not a list of token IDs"),
        ("a.jsonl", '{"prompt": [15, -7]}', PROMPTS, "text or a list of token IDs"),
        ("a.jsonl", '{"question": "q", "answer": [4, 5]}', ITEMS, '"answer" holds a list'),
        ("a.jsonl", '{"question": "q"}', ITEMS, "a.jsonl:1: has no answer"),
        ("a.jsonl", '{"text": "a"}\n{"text" "b"}', PROMPTS, "a.jsonl:2: not valid JSON .* at column 9"),
        ("a.jsonl", '{"text": "\\ud800"}', PROMPTS, "a.jsonl:1: not valid JSON"),
        ("a.xlsx", "PK", ITEMS, "its format is unknown"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(name, content, columns, words):
    with pytest.raises(BadInput, match=words):
        rows(name, content, columns)
