"""Expands $(VAR) references by Kubernetes' rules."""

import re
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$$` gives `$`, and a reference to an unknown variable stays as it is."""
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), text)


def escape(text: str) -> str:
    return text.replace("$", "$$")


def references(text: str) -> list[str]:
    return [name for name in _REFERENCE.findall(text) if name]


def with_prefix(text: str, prefix: str) -> str:
    """The same text, for variables whose names have been given a prefix."""
    return _REFERENCE.sub(lambda found: f"$({prefix}{found[1]})" if found[1] else found[0], text)
