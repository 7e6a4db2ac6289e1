"""The base of every frozen value that is stored as JSON: snake_case in Python, camelCase in the file."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Document(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )

    def plain(self, *, exclude_none: bool = False) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=exclude_none)

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


class Excerpt(Document):
    """Reads some of a stored document's fields, so that the others are no sign of a later release."""


class Described(Document):
    """A part of a resource's status. Its fields' docstrings reach `kubectl explain` and the manual."""

    model_config = ConfigDict(use_attribute_docstrings=True)
