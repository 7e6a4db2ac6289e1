"""Checks a file's metadata as the API server would. The models accept any field there, since a server may add some."""

import re
from collections.abc import Iterator
from typing import Any

from parity_runner.loader.explain import suggestion
from parity_runner.model.fields import Path

_FIELDS = (
    *("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "generateName", "uid"),
    *("resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("managedFields", "selfLink"),
)
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_WORD_ADVICE = "use up to 63 letters, digits, '.', '_' and '-', with a letter or digit at each end"


def unknown_fields(metadata: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    for key in metadata:
        if key not in _FIELDS:
            yield ("metadata", key), f"is not a field here; {suggestion(key, _FIELDS)}"


def refused_values(metadata: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    """What changes nothing in a local run."""
    for path, fix in _faults(metadata):
        yield ("metadata", *path), f"{fix}, or kubectl apply refuses it"


def _faults(metadata: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    if not re.fullmatch(_DNS_NAME, metadata["name"]):
        yield ("name",), "put a letter or digit on both sides of each '.'"
    if (namespace := metadata.get("namespace")) and not (re.fullmatch(_DNS_LABEL, namespace) and len(namespace) < 64):
        yield ("namespace",), "use up to 63 lower-case letters, digits and '-'"
    for field in ("labels", "annotations"):
        if not isinstance(entries := metadata.get(field) or {}, dict):
            yield (field,), "write it as a map, like {team: serving}"
            continue
        for key, value in entries.items():
            if not re.fullmatch(f"({_DNS_NAME}/)?{_WORD}", key if field == "labels" else key.lower()):
                yield (field, key), f"after an optional prefix such as example.com/, {_WORD_ADVICE}"
            if not isinstance(value, str | None):
                yield (field, key), "put the value in quotes"
            elif field == "labels" and value and not re.fullmatch(_WORD, value):
                yield (field, key), _WORD_ADVICE
