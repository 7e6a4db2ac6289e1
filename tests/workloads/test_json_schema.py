"""A schema or a pattern gives an answer for any reply, in bounded time and without the network."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parity_runner.model.output import Output
from parity_runner.workloads import time_limit
from parity_runner.workloads.json_schema import violation
from parity_runner.workloads.quality import _Answer
from tests.inputs.fuzzing import seeded

CENTS = {"type": "number", "multipleOf": 0.01}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
NESTED = {"type": "array", "items": {"$ref": "#"}}
BACKTRACKS = "^(a+)+$"
TRAP = "a" * 60 + "b"

CASES = [
    (CENTS, "19.99", None),
    (CENTS, "-0.07", None),
    (CENTS, "0e-999", None),
    (CENTS, "19.990", None),
    (CENTS, "19.991", "19.991 is not a multiple of 0.01"),
    (CENTS, "1e999", None),
    (CENTS, "1e999999999999", None),
    (CENTS, "1e-999999999999", "not a multiple"),
    (CENTS, "1e" + "9" * 30, "exponent"),
    (CENTS, "9" * 5000, None),
    (CENTS, "NaN", "not JSON"),
    (CENTS, "-Infinity", "not JSON"),
    (CENTS | {"maximum": 100}, "1e999", "greater than the maximum"),
    ({"multipleOf": 3}, "1e999", "not a multiple"),
    ({"maximum": 0.1}, "0.1", None),
    ({"maximum": 0.1}, "0.10000000000000000001", "greater than the maximum"),
    ({"enum": [0.1, 2]}, "2.0", None),
    ({"enum": [1.0]}, "true", "not one of"),
    ({"type": "integer"}, "1.0", None),
    ({"type": "integer"}, "1.5", "1.5 is not of type"),
    ({"type": "integer"}, "9" * 5000, None),
    ({"$schema": DRAFT_4, "type": "integer"}, "1.0", "not of type"),
    ({"$schema": DRAFT_7, "items": {"$ref": "#"}, "multipleOf": 0.01}, "[[19.99, 1e999]]", None),
    ({"uniqueItems": True}, "[1, 1.0]", "non-unique"),
    (NESTED, "[" * 60 + "]" * 60, None),
    (NESTED, "[" * 500 + "]" * 500, "nested more than 64"),
    (NESTED, "[" * 100_000, "nested more than 64"),
    ({"properties": {"a": {"const": 1}}}, '{"a": 2, "a": 1}', "key twice: 'a'"),
    ({"additionalProperties": {"type": "null"}}, '{"\\ud800\\u0000": "\\udc00"}', "breaks the schema at $"),
    ({"type": "string"}, '"a\0"', "not JSON"),
    ({"type": "object"}, '{"name": "!!!!!!!!!!!!"}', "garbage"),
    ({"type": "array"}, json.dumps([0] * 40), None),
    ({"pattern": "^[0-9]{32}$"}, json.dumps("0" * 32), None),
    ({"const": "-" * 20}, json.dumps("-" * 20), None),
    ({"$ref": "#/$defs/missing"}, "1", "schema cannot be applied"),
    ({"$ref": "#"}, "1", "schema cannot be applied"),
]
SLOW = {
    "a pattern": ({"pattern": BACKTRACKS}, json.dumps(TRAP), '"aa"'),
    "a pattern of keys": ({"patternProperties": {BACKTRACKS: {}}}, json.dumps({TRAP: 1}), '{"aa": 1}'),
    "alternatives": ({"anyOf": [NESTED, NESTED | {"maxItems": 9}]}, "[" * 50 + "1" + "]" * 50, "[[]]"),
}


@pytest.mark.parametrize(("schema", "text", "phrase"), CASES, ids=lambda each: str(each)[:30])
def test_any_text_is_valid_or_has_a_problem_that_can_be_stored(schema, text, phrase):
    problem = violation(text, json.dumps(schema))

    assert problem is None if phrase is None else phrase.encode() in problem.encode()


@seeded(200)
@given(*[st.builds(lambda n, e: Decimal(n).scaleb(e), st.integers(low, 500), st.integers(-3, 3)) for low in (-500, 1)])
def test_a_multiple_is_one_as_a_fraction(value, step):
    is_multiple = (Fraction(value) / Fraction(step)).denominator == 1

    assert (violation(str(value), f'{{"multipleOf": {step}}}') is None) == is_multiple


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(time_limit, "_SECONDS", 0.2)


@pytest.mark.parametrize(("schema", "slow", "valid"), SLOW.values(), ids=SLOW)
def test_a_check_that_would_take_years_ends(impatient, schema, slow, valid):
    assert violation(valid, json.dumps(schema)) is None
    assert "in time" in violation(slow, json.dumps(schema))


def has_format(text):
    reply = Output(request="r", input_sha256="", sent=0, ended=1, text=text)
    return _Answer("aa", BACKTRACKS, 0).marks(reply)["format"]


def test_a_graders_pattern_ends_too_and_in_any_thread(impatient):
    texts = ["aa", TRAP, "aaa"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(has_format, texts)) == list(map(has_format, texts)) == [True, False, True]


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_reference_is_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = {keyword: f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}

        assert "schema cannot be applied" in violation("1", json.dumps(schema))
        assert select.select([listener], [], [], 0)[0] == []
