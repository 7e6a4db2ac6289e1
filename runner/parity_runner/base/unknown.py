"""Keeps what a later release stored and this one does not know, so that it can be shown and is never confirmed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

_noted: ContextVar[set[str] | None] = ContextVar("unknown", default=None)


@contextmanager
def noting_unknown() -> Iterator[set[str]]:
    """Gives the unknown fields and values that are read meanwhile."""
    noted: set[str] = set()
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def note_unknown(thing: str) -> None:
    if (noted := _noted.get()) is not None:
        noted.add(thing)


@dataclass(frozen=True)
class Extensible:
    """Annotates a stored choice to which later releases may add. An unknown word is kept, as `unknown(word)`."""

    unknown: type[str] = str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        as_text = core_schema.plain_serializer_function_ser_schema(lambda word: word)
        return core_schema.no_info_wrap_validator_function(self._read, handler(source), serialization=as_text)

    def _read(self, word: Any, handler: core_schema.ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(word)
        except ValidationError:
            if not isinstance(word, str):
                raise
        note_unknown(word)
        return self.unknown(word)
