"""Keeps secret values out of everything that is stored or shown."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MASK = "[redacted]"

_SECRET_NAME = re.compile(
    r"(^|[_-])(token|secret|password|passwd|api[_-]?key|(secret|access|account|private|sas)[_-]key([_-]id)?)$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$\(([^)]+)\)")
# Masking "1" or "true" everywhere would ruin a log and protect nothing.
_SHORTEST_GUESS = 8
_SHORTEST_DECLARED = 4


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted((s for s in lines if len(s) >= _SHORTEST_DECLARED), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def within(self, value: Any) -> Any:
        """Redact every string of a JSON value."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value


def secrets_by_name(variables: Mapping[str, str]) -> list[str]:
    """The values of variables or flags whose names say that they are secret."""
    return [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_GUESS and not value.startswith("$(")
    ]


def secrets_in_spec(value: Any) -> Iterator[str]:
    """Secrets that a spec spells out, in an env entry or after a flag such as --api-key."""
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
    variables = [each for server in servers for each in server.get("env") or () if isinstance(each, dict)]
    waiting, seen = [server.get("apiKeyEnv") for server in servers], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for value in (each.get("value") or "" for each in variables if each.get("name") == name):
            waiting += _REFERENCE.findall(value)
            if not _REFERENCE.fullmatch(value):
                yield value
