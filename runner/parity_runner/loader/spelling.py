"""Resolves each unquoted word by the type of its field, and warns where the result may not be what was meant."""

import json
import math
from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from parity_runner.loader.yaml import ParsedResource, is_ambiguous
from parity_runner.model.fields import Path, Problem

_Warnings = list[tuple[Path, str]]


def resolve_scalars(resource: ParsedResource, model: type[BaseModel]) -> _Warnings:
    """Changes the resource's value, and returns the warnings. Raises Problem for a value that JSON cannot hold."""
    warnings = [
        (path, f'kubectl apply does not keep this key, and reads it as {key}; write it as "{path[-1]}"')
        for path, key in resource.converted_keys.items()
    ]
    resource.value = _resolved(resource, resource.value, model, (), warnings)
    return warnings


def _resolved(resource: ParsedResource, value: Any, wanted: Any, path: Path, warnings: _Warnings) -> Any:
    """`wanted` is the field's type: Any in a free-form part, and None where there is no such field."""
    if isinstance(value, list):
        inner = _item_type(wanted, None)
        return [_resolved(resource, item, inner, (*path, index), warnings) for index, item in enumerate(value)]
    if isinstance(value, dict):
        # As the API server does, treat an empty field as left out. In a free-form part, null has a meaning.
        return {
            key: _resolved(resource, item, _item_type(wanted, key), (*path, key), warnings)
            for key, item in value.items()
            if item is not None or _item_type(wanted, key) in (Any, None)
        }
    if path not in resource.unquoted or wanted is None:
        return value
    word, read = resource.unquoted[path], json.dumps(value)
    if wanted is str:
        # The spelling counts, not the number: 1.10 stays "1.10".
        warnings.append((path, f'read as the text "{word}"; put it in quotes, or kubectl apply refuses it'))
        return word
    if isinstance(value, float) and not math.isfinite(value):
        raise Problem(path, f"{word} is not a finite number; write one, or put it in quotes")
    if is_ambiguous(word) or (wanted is Any and value is not None and word.lower() != read):
        otherwise = f', or "{word}" if it is text' if wanted is Any else ""
        warnings.append((path, f"{word} is read as {read}, as kubectl reads it; write {read}{otherwise}"))
    return value


def _item_type(wanted: Any, key: str | None) -> Any:
    """The type of a map's value, or without a key, of a list's item."""
    if wanted is Any:
        return Any
    if get_origin(wanted) is (tuple if key is None else dict):
        return _unwrapped(get_args(wanted)[key is not None])
    return _fields(wanted).get(key) if isinstance(wanted, type) and issubclass(wanted, BaseModel) else None


@cache
def _fields(model: type[BaseModel]) -> dict[str | None, Any]:
    return {info.alias or name: _unwrapped(info.annotation) for name, info in model.model_fields.items()}


def _unwrapped(annotation: Any) -> Any:
    """Without its constraints, and without the None of an optional field."""
    return (
        _unwrapped(get_args(annotation)[0]) if get_origin(annotation) in (Annotated, Union, UnionType) else annotation
    )
