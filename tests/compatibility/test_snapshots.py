"""What programs rely on may grow, and may not change."""

import re
from copy import deepcopy
from functools import cache

import pytest

from parity_operator.resources.crd import definitions
from testbed.compatibility import schemas
from testbed.compatibility.promises import breaks
from testbed.compatibility.snapshots import COMMAND, SURFACES, promised
from tests.compatibility import record_outputs
from tests.compatibility.driver import Release


@cache
def present(name):
    return SURFACES[name]()


@pytest.mark.parametrize("name", SURFACES)
def test_no_promise_is_broken(name):
    assert list(breaks(promised(name), present(name))) == [], (
        f"this breaks programs or stored bundles; undo it, or see `{COMMAND} --help`"
    )


@pytest.mark.parametrize("name", SURFACES)
def test_the_snapshot_has_every_addition(name):
    old = promised(name)
    added = [thing for thing, facts in present(name).items() if old.get(thing) != facts]

    assert added == [], f"these are not yet promised; run `{COMMAND}`"


def test_every_json_output_has_its_promised_shape():
    with Release() as release:
        old, new = promised("outputs"), record_outputs.outputs(release)

    assert list(breaks(old, new)) == [], "this breaks programs that read --json; undo it"
    assert new == old, f"some fields are not yet promised; run `{record_outputs.COMMAND}`"


def test_every_command_with_json_has_a_shape():
    commands = {name.split()[1] for name in present("commands") if name.endswith(" --json")}

    assert commands == {re.match(r"[\w-]+", name)[0] for name in promised("outputs")}, (
        f"add the command to record_outputs.py, and run `{record_outputs.COMMAND}`"
    )


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        (lambda rules: rules[0].update(message="other words"), False),
        (lambda rules: rules.clear(), False),
        (lambda rules: rules[0].update(rule="size(self) < 3"), True),
        (lambda rules: rules[0].update(optionalOldSelf=True), True),
        (lambda rules: rules.append({"rule": "size(self) < 3"}), True),
    ],
    ids=["reworded", "removed", "changed", "option", "added"],
)
def test_a_new_or_changed_cel_rule_is_a_possible_break(monkeypatch, change, is_break):
    before, crds = present("rules"), deepcopy(definitions())
    schema = crds["parityexperiments"]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    change(schema["properties"]["spec"]["properties"]["arms"]["x-kubernetes-validations"])
    monkeypatch.setattr(schemas, "definitions", lambda: crds)

    assert bool(list(breaks(before, schemas.rules()))) == is_break


FIELD = {"type": "integer", "minimum": 1, "maximum": 8, "default": 2}


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        (FIELD, FIELD | {"minimum": 0, "maximum": 9}, False),
        (FIELD, FIELD | {"minimum": 2}, True),
        (FIELD, FIELD | {"maximum": 7}, True),
        (FIELD, FIELD | {"type": "string"}, True),
        (FIELD, FIELD | {"default": 3}, True),
        (FIELD, FIELD | {"required": True}, True),
        ({}, {"default": 1}, True),
        ({"required": True}, {"default": 1}, False),
        ({}, {"each.maxLength": 9}, True),
        ({"maxItems": 9}, {}, False),
        ({}, {"pattern": "^a$"}, True),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, False),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, True),
        ({}, {"enum": ["a"]}, True),
        ({"labels": ["a"]}, {"labels": ["a", "b"]}, False),
        ({"labels": ["a"]}, {"labels": ["b"]}, True),
        ({"sha256": "a"}, {"sha256": "b"}, True),
    ],
)
def test_a_change_is_a_break_unless_it_only_widens(old, new, is_break):
    assert bool(list(breaks({"spec.field": old}, {"spec.field": new}))) == is_break


def test_a_rename_and_a_new_required_field_break_and_other_new_fields_do_not():
    kept, required = {"spec.arms": {}, "parity run": {}}, {"required": True}
    new = {
        "spec.renamed": {},
        "spec.arms[].needed": required,
        "parity run <2>": required,
        "spec.optional": {},
        "spec.optional.inner": required,
    }

    assert list(breaks(kept | {"spec.named": {}}, kept | new)) == [
        "spec.named: was removed or renamed",
        "spec.arms[].needed: is new and required",
        "parity run <2>: is new and required",
    ]
