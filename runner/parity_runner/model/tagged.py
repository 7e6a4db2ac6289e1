"""Values that are stored with the name of their kind, such as a request's input and its check."""

from functools import cache
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, GetCoreSchemaHandler, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema

from parity_runner.base.unknown import note_unknown

STORED = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)
"""How a dataclass is written as JSON: as a Document is."""

UNKNOWN = "unknown"
"""The name of the subclass that stands in for a kind of a later release."""

_adapters: dict[type[Any], TypeAdapter[Any]] = {}


class Tagged:
    """The base of a family. Each member is a frozen dataclass with a `name`, and is stored as {"kind": name, ...}.

    Defining a member registers it. Its name and its fields are part of the bundle's format.
    """

    __pydantic_config__ = STORED
    name: ClassVar[str]
    _members: ClassVar[dict[str, type[Any]]]

    def __init_subclass__(cls) -> None:
        if Tagged in cls.__bases__:
            cls._members = {}
        if "name" in vars(cls) and cls._members.setdefault(cls.name, cls) is not cls:
            raise TypeError(f'two kinds are named "{cls.name}"; rename {cls.__qualname__}')

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        if Tagged not in cls.__bases__:
            return handler(source)
        written = core_schema.plain_serializer_function_ser_schema(_stored)
        return core_schema.no_info_plain_validator_function(cls._read, serialization=written)

    @classmethod
    def _read(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if not (isinstance(value, dict) and isinstance(name := value.get("kind"), str)):
            raise ValueError("has no kind")
        if name not in cls._members:
            note_unknown(name)
        else:
            for field in value.keys() - _stored_fields(cls._members[name]):
                note_unknown(f"{name}.{field}")
        member: Self = _adapter(cls._members.get(name) or cls._members[UNKNOWN]).validate_python(value)
        return member


def _stored(value: Any) -> Any:
    if not isinstance(value, Tagged):
        return value
    return {"kind": value.name, **_adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)}


def _stored_fields(member: type[Any]) -> set[str]:
    return {"kind", *map(_stored_name, member.__dataclass_fields__)}


_stored_name = cache(to_camel)


def _adapter(member: type[Any]) -> TypeAdapter[Any]:
    if member not in _adapters:
        _adapters[member] = TypeAdapter(member)
    return _adapters[member]
