"""Settles what each unquoted word means, by the type of its field, and says where that may not be what was meant."""

import json
import math
from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from parity_runner.loader.yaml import ParsedResource, is_disputed
from parity_runner.model.fields import Path, Problem

Remarks = list[tuple[Path, str]]


def settle(source: ParsedResource, model: type[BaseModel]) -> Remarks:
    """Changes the source's value, and gives the warnings. Raises Problem for a value that JSON cannot hold."""
    remarks = [
        (path, f'kubectl apply does not keep this key, and reads it as {key}; write it as "{path[-1]}"')
        for path, key in source.odd_keys.items()
    ]
    source.value = _settled(source, source.value, model, (), remarks)
    return remarks


def _settled(source: ParsedResource, value: Any, wanted: Any, path: Path, remarks: Remarks) -> Any:
    """`wanted` is the field's type: Any in a free-form part, and None where there is no such field."""
    if isinstance(value, list):
        inner = _inside(wanted, None)
        return [_settled(source, item, inner, (*path, index), remarks) for index, item in enumerate(value)]
    if isinstance(value, dict):
        # As the API server does, take an empty field as left out. In a free-form part, null has a meaning.
        return {
            key: _settled(source, item, _inside(wanted, key), (*path, key), remarks)
            for key, item in value.items()
            if item is not None or _inside(wanted, key) in (Any, None)
        }
    if path not in source.unquoted or wanted is None:
        return value
    word, read = source.unquoted[path], json.dumps(value)
    if wanted is str:
        # The spelling counts, not the number: 1.10 stays "1.10".
        remarks.append((path, f'read as the text "{word}"; put it in quotes, or kubectl apply refuses it'))
        return word
    if isinstance(value, float) and not math.isfinite(value):
        raise Problem(path, f"{word} is no number that a resource can hold; write one, or put it in quotes")
    if is_disputed(word) or (wanted is Any and value is not None and word.lower() != read):
        otherwise = f', or "{word}" if it is text' if wanted is Any else ""
        remarks.append((path, f"{word} is read as {read}, as kubectl reads it; write {read}{otherwise}"))
    return value


def _inside(wanted: Any, key: str | None) -> Any:
    """The type of a map's value, or without a key, of a list's item."""
    if wanted is Any:
        return Any
    if get_origin(wanted) is (tuple if key is None else dict):
        return _bare(get_args(wanted)[key is not None])
    return _fields(wanted).get(key) if isinstance(wanted, type) and issubclass(wanted, BaseModel) else None


@cache
def _fields(model: type[BaseModel]) -> dict[str | None, Any]:
    return {info.alias or name: _bare(info.annotation) for name, info in model.model_fields.items()}


def _bare(annotation: Any) -> Any:
    """Without its constraints, and without the None of an optional field."""
    return _bare(get_args(annotation)[0]) if get_origin(annotation) in (Annotated, Union, UnionType) else annotation
