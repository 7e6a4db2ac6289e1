"""A spec as people and their tools save it gives the same plan as the clean file."""

import base64
import codecs
import io
import json
import textwrap

import pytest
from ruamel.yaml import YAML

from parity_runner.bundle.opening import open_bundle
from parity_runner.bundle.reader import read_header
from parity_runner.bundle.store import Store
from parity_runner.loader.load import parse
from parity_runner.model.sources import ConfigMapKey
from parity_runner.plan import make_plan
from parity_runner.spec.experiment import ParityExperiment
from tests.support.specs import experiment

SPEC = """\
server:
  engine: llama.cpp
  image: engine:1
  command: [llama-server, --port, $(PORT)]
  args: [--threads, "8", --temp, "0.10", --mlock, "true"]
  env:
    - {name: DEBUG, value: "1"}
    - {name: FUSED, value: "off"}
arms:
  - {name: a, args: [--fast], expect: Exact}
  - {name: b, args: [--fast], expect: Exact}
accelerator: {type: cpu}
artifacts: {url: "s3://bucket/path"}
workloads:
  - name: w
    prompts: {texts: ["Café 😀 \\u0085 \\u2028 end", 한국어]}
    matrix: {concurrency: [1, 2]}
"""
HEAD = "apiVersion: fleetparity.dev/v1alpha1\nkind: {}\nmetadata:\n  name: x\nspec:\n"
CLEAN = {
    "experiment": HEAD.format("ParityExperiment") + textwrap.indent(SPEC, "  "),
    "schedule": HEAD.format("ParitySchedule")
    + '  schedule: "0 2 * * *"\n  template:\n    spec:\n'
    + textwrap.indent(SPEC, " " * 6),
}
NEIGHBOUR = "apiVersion: v1\nkind: Namespace\nmetadata: {name: x}\n"


def value_of(text):
    return YAML(typ="safe", pure=True).load(text)


def as_yaml(value):
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(value, stream := io.StringIO())
    return stream.getvalue().replace("value: off", 'value: "off"')


def as_stored(text):
    resource = value_of(text)
    resource["metadata"] |= {
        "namespace": "default",
        "uid": "6f1c0c4e-0000-4000-8000-000000000001",
        "resourceVersion": "4711",
        "generation": 2,
        "creationTimestamp": "2026-01-02T03:04:05Z",
        "finalizers": ["fleetparity.dev/seal"],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(value_of(text)) + "\n"},
        "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}, 'k:{"name":"a"}': {}}}}],
    }
    return resource | {"status": {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "True"}]}}


def as_list(text):
    return {"apiVersion": "v1", "kind": "List", "items": [as_stored(text)], "metadata": {"resourceVersion": ""}}


def replaced(*pairs):
    def form(text):
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new)
        return text

    return form


FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": replaced(("\n", "\r\n")),
    "PowerShell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "leading dashes": lambda text: f"# A comment\n--- # and another\n{text}...\n",
    "blank lines": replaced(("\n", " \n\n  \n")),
    "no last line end": str.rstrip,
    "anchor": replaced(("a, args: [--fast]", "a, args: &fast [--fast]"), ("b, args: [--fast]", "b, args: *fast")),
    "merge": replaced(("{name: a", "&a {name: a"), ("{name: b, args: [--fast], expect: Exact}", "{<<: *a, name: b}")),
    "merge of several": replaced(
        ("{name: a", "&a {name: a"), ("{name: b, args: [--fast],", "{<<: [*a, {args: [--slow]}], name: b,")
    ),
    "several documents": lambda text: f"---\n{NEIGHBOUR}---\n{text}---\n# nothing\n---\n{NEIGHBOUR}---\n",
    "JSON": lambda text: json.dumps(value_of(text), separators=(",", ":")),
    "JSON with tabs": lambda text: json.dumps(value_of(text), indent="\t", ensure_ascii=False),
    "JSON from PowerShell": lambda text: json.dumps(value_of(text), indent=4).replace("\n", "\r\n").encode("utf-16"),
    "kubectl get -o yaml": lambda text: as_yaml(as_stored(text)),
    "kubectl get -o yaml, of all": lambda text: as_yaml(as_list(text)),
    "kubectl get -o json, of all": lambda text: json.dumps(as_list(text), indent=4),
    "a slash after the store's path": replaced(("bucket/path", "bucket/path/")),
    "an empty field": replaced(("{type: cpu}", "{type: cpu, nodeName: null, count: }")),
    "a tag in place of quotes": replaced(('"8"', "!!str 8")),
    "whole numbers as decimals": replaced(("[1, 2]", "[1.0, 2e0]")),
}


def outcome(data, directory):
    """The resource's spec, its plan, and the hash by which a run would resume."""
    loaded = parse(data if isinstance(data, bytes) else data.encode(), "x.yaml")
    store = Store(str(directory), create=True)
    open_bundle(store, ParityExperiment.model_validate(experiment() | {"spec": loaded.spec}), {})
    return (loaded.resource.spec, make_plan(loaded.spec, {}), read_header(store).plan_sha256), loaded


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan_and_no_warning(tmp_path, kind, form):
    result, loaded = outcome(FORMS[form](CLEAN[kind]), tmp_path / "form")

    assert result == outcome(CLEAN[kind], tmp_path / "clean")[0]
    assert loaded.warnings + loaded.cluster_warnings == ()


@pytest.mark.parametrize("kind", CLEAN)
def test_numbers_and_booleans_in_args_and_env_keep_their_spelling(tmp_path, kind):
    words = ("8", "0.10", "true", "1", "off")
    result, loaded = outcome(replaced(*((f'"{word}"', word) for word in words))(CLEAN[kind]), tmp_path / "form")

    assert result == outcome(CLEAN[kind], tmp_path / "clean")[0]
    assert [warning.split('"')[1] for warning in loaded.warnings] == list(words)


def test_a_config_map_is_found_in_a_list_and_in_base64():
    table = "prompt\nCafé".encode("utf-16")
    own = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}
    listing = as_list(CLEAN["experiment"])
    listing["items"].append(own | {"binaryData": {"p.csv": base64.b64encode(table).decode()}})

    assert parse(json.dumps(listing).encode(), "x").config_map(ConfigMapKey(name="own", key="p.csv")) == table
