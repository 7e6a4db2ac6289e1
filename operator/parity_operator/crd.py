"""Builds the CustomResourceDefinition from the models."""

from typing import Any

from pydantic import BaseModel

from parity_operator.kinds import Object
from parity_operator.status import Status
from parity_runner.spec.experiment import GROUP, KIND, PLURAL, VERSION, Spec
from parity_runner.spec.workload import KINDS

MUTABLE = ("suspend",)

# Defaults stay in the models, so that a local run and the cluster cannot disagree about them.
_KEPT = ("type", "enum", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "required")

_COLUMNS = (
    ("Phase", "string", ".status.phase", 0),
    ("Verdict", "string", ".status.verdict", 0),
    ("Mismatches", "integer", ".status.mismatches", 0),
    ("Blocks", "string", ".status.progress", 0),
    ("Node", "string", ".status.node", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Message", "string", ".status.message", 1),
)


def definition() -> Object:
    schema = {
        "type": "object",
        "description": "Checks on one device whether an LLM server's output depends on its batch or its settings.",
        "required": ["spec"],
        "properties": {
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
            "spec": _with_rules(structural(Spec)) | {"description": "What to run. Only suspend can be changed."},
            "status": structural(Status) | {"description": "Where the experiment stands, and what it found."},
        },
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path, "priority": priority}
            for name, kind, path, priority in _COLUMNS
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["pex"], "categories": ["parity"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def structural(model: type[BaseModel], *, defaults: bool = False) -> Object:
    """A model's schema with no $ref, no null unions and no `additionalProperties: false`."""
    root = model.model_json_schema()

    def convert(node: Object) -> Object:
        if "$ref" in node:
            node = root["$defs"][node["$ref"].rpartition("/")[2]] | {k: v for k, v in node.items() if k != "$ref"}
        if "anyOf" in node:
            (only,) = (option for option in node["anyOf"] if option != {"type": "null"})
            return convert(only | {key: value for key, value in node.items() if key != "anyOf"})
        result: Object = {"description": " ".join(node["description"].split())} if "description" in node else {}
        result |= {key: node[key] for key in (*_KEPT, *["default"] * defaults) if key in node}
        if "const" in node:
            result["enum"] = [node["const"]]
        if "properties" in node:
            result["properties"] = {name: convert(field) for name, field in node["properties"].items()}
        elif isinstance(values := node.get("additionalProperties"), dict):
            result["additionalProperties"] = convert(values)
            result |= {key: node[key] for key in ("maxProperties",) if key in node}
        elif node.get("type") in ("object", None):
            # A structural schema cannot say "a number or a map", so the operator checks such a field.
            result["x-kubernetes-preserve-unknown-fields"] = True
        if "items" in node:
            result["items"] = convert(node["items"])
        return result

    return convert(root)


def _with_rules(spec: Object) -> Object:
    """The checks that `kubectl apply` can make at once. The operator makes the rest."""
    fields: dict[str, Any] = spec["properties"]
    spec["required"] = [*spec["required"], "accelerator"]
    for name, noun in (("arms", "arm"), ("workloads", "workload")):
        rule = "self.all(a, self.exists_one(b, a.name == b.name))"
        fields[name]["x-kubernetes-validations"] = [_rule(rule, f"a name is used twice; give each {noun} its own")]
    one_kind = f"[{', '.join(f'has(self.{kind})' for kind in KINDS)}].exists_one(given, given)"
    fields["workloads"]["items"]["x-kubernetes-validations"] = [
        _rule(one_kind, f"needs exactly one kind: {', '.join(KINDS)}")
    ]
    unchanged = (
        f"has(self.{name}) == has(oldSelf.{name}) && (!has(self.{name}) || self.{name} == oldSelf.{name})"
        for name in fields
        if name not in MUTABLE
    )
    spec["x-kubernetes-validations"] = [
        _rule(" && ".join(unchanged), "is immutable except for suspend; delete the experiment, or use a new name"),
        *(
            _rule(
                f"(has(self.server) && has(self.server.{name})) || self.arms.all(arm, has(arm.{name}))",
                f"server.{name} is missing; set it there, or on every arm",
            )
            for name in ("engine", "image", "command")
        ),
        _rule(
            "!has(self.gates) || !has(self.gates.armsAgree) || "
            "self.gates.armsAgree.all(group, group.all(name, self.arms.exists(arm, arm.name == name)))",
            "gates.armsAgree names an arm that does not exist; use the names in arms",
        ),
    ]
    return spec


def _rule(rule: str, message: str) -> Object:
    return {"rule": rule, "message": message}
