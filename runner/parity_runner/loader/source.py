"""Turns a file's nodes into plain values, and remembers each value's line and spelling for messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from parity_runner.base.errors import BadInput
from parity_runner.loader.nodes import Node, parse_nodes
from parity_runner.loader.scalars import as_key, meaning
from parity_runner.model.fields import Path

_Pairs = dict[str, tuple[Node, Node]]


@dataclass
class ParsedResource:
    """One resource of a file."""

    value: Any = None
    lines: dict[Path, int] = field(default_factory=dict)
    unquoted: dict[Path, str] = field(default_factory=dict)
    """The spelling of each value that is not text to kubectl."""
    odd_keys: dict[Path, str] = field(default_factory=dict)
    """What kubectl makes of each key that it does not keep as it is spelt."""

    def line(self, path: Path) -> int:
        """The line of `path`, or of the nearest thing around it that the file has."""
        return next(self.lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.lines)


def read_documents(data: bytes, name: str) -> list[ParsedResource]:
    """Every resource of a file, as kubectl would read it."""
    return [source for document in parse_nodes(data, name).documents for source in sources_in(document, name)]


def sources_in(document: Node, name: str) -> Iterator[ParsedResource]:
    """The document, or the items of a List, as `kubectl get` prints one."""
    pairs = _pairs(document, name) if document.is_map else {}
    is_list = "items" in pairs and "kind" in pairs and (pairs["kind"][1].text or "").endswith("List")
    for node in pairs["items"][1].children if is_list else [document]:
        source = ParsedResource()
        source.value = _build(source, node, (), node, name)
        if source.value is not None:
            yield source


def _build(source: ParsedResource, node: Node, path: Path, place: Node, name: str) -> Any:
    source.lines[path] = place.line
    if node.is_map:
        pairs = _pairs(node, name)
        for word, (key, _) in pairs.items():
            if key.unquoted and (as_key(word) != word or meaning(word) is None):
                source.odd_keys[(*path, word)] = as_key(word)
        return {word: _build(source, item, (*path, word), key, name) for word, (key, item) in pairs.items()}
    if node.text is None:
        return [_build(source, item, (*path, index), item, name) for index, item in enumerate(node.children)]
    value = meaning(node.text) if node.unquoted else node.text
    if not isinstance(value, str):
        source.unquoted[path] = node.text
    return value


def _pairs(node: Node, name: str) -> _Pairs:
    inherited: _Pairs = {}
    own: _Pairs = {}
    for key, item in zip(node.children[::2], node.children[1::2], strict=True):
        where = f"{name}:{key.line}"
        if key.text is None:
            raise BadInput(f"{where}: a key must be a plain word; fill in or quote any {{{{ template }}}}")
        if key.text == "<<" and key.unquoted:
            merged = _merged(item, name)
            # YAML lets the map's own key win, and kubectl whichever comes last.
            if twice := next((word for word in merged if word in own or word in inherited), None):
                raise BadInput(f'{where}: << brings in "{twice}", which is set above it; begin the map with one <<')
            inherited |= merged
        elif key.text in own:
            raise BadInput(f'{where}: "{key.text}" is also set on line {own[key.text][0].line}; keep one of the two')
        else:
            own[key.text] = (key, item)
    return inherited | own


def _merged(item: Node, name: str) -> _Pairs:
    merged: _Pairs = {}
    for parent in [item] if item.is_map or item.text is not None else item.children:
        if not parent.is_map:
            raise BadInput(f"{name}:{parent.line}: << takes maps only; point it at an anchored map")
        for word, pair in _pairs(parent, name).items():
            merged.setdefault(word, pair)
    return merged
