"""Keeps secret values out of everything that is stored or shown."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from parity_runner.base.variables import references

MASK = "[redacted]"

_SECRET_NAME = re.compile(
    r"(^|[_-])(token|secret|password|passwd|api[_-]?key|(secret|access|account|private|sas)[_-]key([_-]id)?)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Masking "1" or "true" everywhere would ruin a log and protect nothing.
_MIN_GUESS_LENGTH = 8
_MIN_DECLARED_LENGTH = 4
_MIN_RANDOM_LENGTH = 12
_MIN_DISTINCT_CHARACTERS = 8
_MAX_WORD_LENGTH = 19
_WORD = re.compile(r"([A-Z]?[a-z]++|[A-Z]++|[0-9]++){0,3}")
"""Such as admin, Password123, 8B or HuggingFaceTB."""


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = _all_encodings(line for line in lines if len(line) >= _MIN_DECLARED_LENGTH)
        self._unguessable = _all_encodings(filter(_is_unguessable, lines))

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def finds(self, generated: str) -> bool:
        """Whether output contains a secret that no model writes by chance. Masking it could make two outputs equal."""
        return any(secret in generated for secret in self._unguessable)

    def start_of(self, data: bytes, limit: int) -> str:
        """About the first `most` bytes, with no partial secret left at the cut."""
        margin = len(self._secrets[0].encode(errors="replace")) if self._secrets else 0
        text = self(data[: limit + margin].decode(errors="replace"))
        return text if len(data) <= limit + margin else text[: max(0, len(text) - margin)]

    def within(self, value: Any) -> Any:
        """Redact every string of a JSON value."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value


def _is_unguessable(value: str) -> bool:
    """Secrets may be words, phrases, addresses, names or placeholders, which a normal reply may contain too."""
    parts = re.split("[./:@_-]", value)
    random = "".join(part for part in parts if len(part) > _MAX_WORD_LENGTH or not _WORD.fullmatch(part))
    return (
        len(value.split()) == 1 and len(random) >= _MIN_RANDOM_LENGTH and len(set(random)) >= _MIN_DISTINCT_CHARACTERS
    )


def _all_encodings(secrets: Iterable[str]) -> list[str]:
    """The longest first. A message that quotes a secret is itself quoted in a reply's JSON."""
    once = {each for secret in secrets for each in _encodings(secret)}
    return sorted({each for spelling in once for each in _encodings(spelling)}, key=lambda each: (-len(each), each))


def _encodings(secret: str) -> Iterator[str]:
    """As it is, and as a server may quote it: in JSON, in Python's repr, and in a URL."""
    for in_json in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield from (in_json, in_json.replace("/", "\\/"))
        # Go's encoder escapes these as well.
        yield re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    yield from (secret, repr(secret)[1:-1], quote(secret, safe="", errors="replace"))


def secrets_by_name(variables: Mapping[str, str]) -> list[str]:
    """The values of variables or flags whose names say that they are secret, and the passwords in URLs."""
    found = [value for name, value in variables.items() if _SECRET_NAME.search(name)]
    found += (password for value in variables.values() for password in _URL_PASSWORD.findall(value))
    return [value for value in found if len(value) >= _MIN_GUESS_LENGTH and not value.startswith("$(")]


def secrets_in_spec(value: Any) -> Iterator[str]:
    """Secrets written literally in a spec, in an env entry or after a flag such as --api-key."""
    if isinstance(value, dict):
        if "arms" in value:
            yield from _api_keys([value.get("server"), *(value["arms"] if isinstance(value["arms"], list) else ())])
        if isinstance(value.get("name"), str) and isinstance(value.get("value"), str):
            yield from secrets_by_name({value["name"]: value["value"]})
        for item in value.values():
            yield from secrets_in_spec(item)
    elif isinstance(value, list):
        line = " ".join(item for item in value if isinstance(item, str))
        for flag, argument in re.findall(r"(?:^|\s)(--[\w-]+)[= ]['\"]?((?!--)[^\s'\"]+)", line):
            yield from secrets_by_name({flag: argument})
        for item in value:
            yield from secrets_in_spec(item)


def _api_keys(sections: list[Any]) -> Iterator[str]:
    """The values of the variables that an apiKeyEnv names, and of those that they are made from."""
    servers = [section for section in sections if isinstance(section, dict)]
    values: dict[str, list[str]] = {}
    for variable in (each for server in servers if isinstance(server.get("env"), list) for each in server["env"]):
        match variable:
            case {"name": str(name), "value": str(value)}:
                values.setdefault(name, []).append(value)
    waiting = [key for server in servers if isinstance(key := server.get("apiKeyEnv"), str)]
    while waiting:
        for value in values.pop(waiting.pop(), ()):
            waiting += references(value)
            if value not in (f"$({name})" for name in references(value)):
                yield value
