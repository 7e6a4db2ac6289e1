"""The plan that a bundle stores, and what its records say of their requests."""

import hashlib
import json

import pytest

from parity_runner.base.errors import BadInput
from parity_runner.bundle import format1
from parity_runner.formats import plan as stored
from parity_runner.formats.plan import StoredPlan
from parity_runner.model.datasets import Dataset
from parity_runner.plan import make_plan
from parity_runner.request_kinds.chat import Chat
from parity_runner.request_kinds.completion import Completion
from parity_runner.request_kinds.post import Post
from parity_runner.request_kinds.scoring import Scoring
from parity_runner.spec.experiment import Spec
from tests.support.workloads import NAMES, SUMS, small, trial


def spec_of(workload):
    return Spec.model_validate(trial([workload])["spec"])


def plan_of(workload):
    rows = [{"prompt": question, "answer": answer} for question, answer in SUMS.items()]
    return make_plan(spec_of(workload), {"sums": Dataset(source="sums.csv", sha256="", rows=rows)})


@pytest.mark.parametrize("workload", [*map(small, NAMES), small("cache") | {"prompts": {"texts": ["a b " * 40]}}])
def test_every_kind_of_workload_comes_back_from_its_stored_plan(workload):
    plan = plan_of(workload)

    read = StoredPlan.model_validate_json(StoredPlan.of(plan).encoded()).plan()

    assert (read.blocks, read.prompts) == (plan.blocks, plan.prompts)
    assert [(each.waves, each.references) for each in read.workloads] == [
        (each.waves, each.references) for each in plan.workloads
    ]


@pytest.mark.parametrize(
    ("payload", "text"),
    [
        (Completion((1, 2)), "[1, 2]"),
        (Completion("é"), '"\\u00e9"'),
        (Scoring((1, 2)), '{"tokens": [1, 2]}'),
        (Chat(({"role": "user"},), {"n": 1}), '{"messages": [{"role": "user"}], "options": {"n": 1}}'),
        (Post("/a", "b", "c"), '{"path": "/a", "body": "b", "content_type": "c"}'),
    ],
)
def test_an_input_hash_is_of_the_documented_text(payload, text):
    assert payload.sha256 == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("name", "part", "change"),
    [
        ("audio", "input", {"path": "http://elsewhere/"}),
        ("audio", "input", {"contentType": "a\r\nHost: b"}),
        ("json", "check", {"schema": '{"$ref": "other.json"}'}),
        ("sums", "check", {"pattern": "("}),
    ],
)
def test_a_stored_plan_cannot_ask_what_no_spec_could(name, part, change):
    document = json.loads(StoredPlan.of(plan_of(small(name))).encoded())
    next(each[part] for each in document["workloads"][0]["requests"] if change.keys() <= set(each[part] or ())).update(
        change
    )

    with pytest.raises(ValueError, match=next(iter(change))):
        StoredPlan.model_validate(document)


def test_a_plan_too_large_to_read_back_is_refused(monkeypatch):
    monkeypatch.setattr(stored, "MAX_REQUEST_BYTES", 1 << 20)

    with pytest.raises(BadInput, match="more than 1 MiB in all"):
        StoredPlan.of(plan_of(small("json", paddingWords=40_000)))


def test_a_spec_larger_than_format_1_allowed_is_not_planned():
    spec = spec_of(small("json")).plain()
    spec["workloads"][0]["structured"]["paddingWords"] = 10**12

    with pytest.raises(ValueError, match="larger than format 1 allowed"):
        format1.plan(spec, {})
