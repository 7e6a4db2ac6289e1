"""The reference of a bundle's JSON files, from the annotations and docstrings of their models."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from generate.markdown import table
from parity_runner.model.tagged import Tagged
from parity_runner.model.verdict import Verdict

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", bytes: "string", dict: "object"}


def objects(*roots: type) -> list[str]:
    """A section for each of these models, and for each model that they hold."""
    models, lines = list(roots), []
    for model in models:  # The list grows as fields name further models.
        docs = _docstrings(model)
        rows = [
            (f"`{key}`", _shape(hint, models), _in_json_terms(docs.get(name, ""))) for name, key, hint in _fields(model)
        ]
        about = ast.get_docstring(_definition(model))
        lines += ["", f"### {model.__name__}", *(["", _in_json_terms(about)] if about else [])]
        lines += ["", *table(("Field", "Type", "Meaning"), rows)]
    return lines[1:]


def _fields(model: type) -> Iterator[tuple[str, str, Any]]:
    """Each field's name in Python, its key in JSON, and its type."""
    hints = get_type_hints(model)
    if issubclass(model, BaseModel):
        return ((name, field.alias or name, hints[name]) for name, field in model.model_fields.items())
    assert dataclasses.is_dataclass(model)
    return ((field.name, to_camel(field.name), hints[field.name]) for field in dataclasses.fields(model))


def _definition(model: type) -> ast.ClassDef:
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return definition


def _docstrings(model: type) -> dict[str, str]:
    """Python keeps no docstring of a field, so they are read from the source."""
    found = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("parity_runner."):
            for pair in pairwise(_definition(base).body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[name] = text
    return found


def _shape(hint: Any, models: list[type]) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_shape(each, models) for each in arguments if each is not NoneType))
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if hint is Verdict:
        return ", ".join(f"`{choice}`" for choice in Verdict)
    if origin in (list, tuple, frozenset):
        is_uniform = len(set(arguments) - {...}) == 1
        return f"list of {_shape(arguments[0], models)}" if is_uniform else "list"
    if origin is dict and arguments[1] is not Any:
        return f"map of {_shape(arguments[1], models)}"
    if not isinstance(hint, type) or hint is Any or issubclass(hint, Tagged):
        return "object"
    if issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint):
        if hint not in models:
            models.append(hint)
        return f"[{hint.__name__}](#{hint.__name__.lower()})"
    if issubclass(hint, tuple):
        return "list"
    return next((name for kind, name in _JSON_TYPES.items() if issubclass(hint, kind)), "object")


def _in_json_terms(text: str) -> str:
    text = re.sub(r"`([a-z]+(?:_[a-z]+)+)`", lambda name: f"`{to_camel(name[1])}`", " ".join(text.split()))
    return re.sub(r"\bNone\b", "`null`", text)
