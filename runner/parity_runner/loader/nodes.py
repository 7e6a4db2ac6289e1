"""Parses YAML or JSON into nodes, and stops as soon as a file is past a limit.

The nodes are made from the parser's events. A library's composer would first read all of a huge or deep file, and
does not know what its aliases expand to.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    Event,
    MappingStartEvent,
    ScalarEvent,
)

from parity_runner.base.errors import BadInput
from parity_runner.base.text import decoded

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_CHARACTERS = 4 << 20
"""Both count an alias as all that it stands for."""
MAX_DEPTH = 64

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_TAG}str")
_TAGS = (None, *_TEXT_TAGS, *(_TAG + name for name in ("int", "float", "bool", "null", "map", "seq")))
# JSON allows these inside a string. YAML refuses them, or takes them for the end of a line.
_ONLY_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(slots=True)
class Node:
    line: int
    text: str | None = None
    """A scalar's."""
    unquoted: bool = False
    is_map: bool = False
    children: list["Node"] = field(default_factory=list)
    """A list's items, or a map's keys and values in turn."""
    values: int = 1
    characters: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Parsed:
    documents: list[Node]
    warnings: list[str]
    """About syntax that is sound YAML, and that kubectl refuses."""


def parse_nodes(data: bytes, name: str) -> Parsed:
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name}: larger than {MAX_BYTES >> 20} MiB; move prompts and datasets to a file of their own")
    text = decoded(data, name)
    if is_json := _is_json(text):
        text = _ONLY_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    composer = _Composer(text, name, is_json)
    documents = list(composer.documents())
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"---\s+[^\s#]", line):
            composer.warn(number, "begin the document on the line after ---")
    return Parsed(documents, composer.warnings)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _events(text: str, name: str) -> Iterator[Event]:
    try:
        yield from YAML(typ="safe", pure=True).parse(text)
    except MarkedYAMLError as error:
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        fix = "check the indentation (no tabs), the quotes and the brackets"
        raise BadInput(f"{where}: not valid YAML: {error.problem}; {fix}") from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        # The parser does not wrap what an escape such as \UFFFFFFFF or a directive such as %YAML 1.9 raises.
        raise BadInput(f"{name}: not valid YAML: {' '.join(str(error).split())}") from None


class _Composer:
    def __init__(self, text: str, name: str, is_json: bool) -> None:
        self.warnings: list[str] = []
        self._text = text
        self._events = _events(text, name)
        self._name = name
        self._is_json = is_json
        self._anchors: dict[str, Node] = {}
        self._values = self._characters = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, DocumentStartEvent):
                if event.version or event.tags:
                    self.warn(event.start_mark.line + 1, "remove the % directive")
                self._anchors.clear()
                yield self._node(next(self._events), 0, False)

    def warn(self, line: int, fix: str) -> None:
        self.warnings.append(f"{self._name}:{line}: {fix}, or kubectl apply refuses the file")

    def _refuse(self, line: int, message: str) -> BadInput:
        return BadInput(f"{self._name}:{line}: {message}")

    def _node(self, event: Event, depth: int, in_brackets: bool) -> Node:
        line, anchor, tag = event.start_mark.line + 1, getattr(event, "anchor", None), getattr(event, "tag", None)
        if isinstance(event, AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(line, f"*{anchor} has no anchor; put &{anchor} on an earlier value of this document")
            return self._counted(self._anchors[event.anchor], line, depth)
        if tag not in _TAGS:
            raise self._refuse(line, f"the tag {tag} has no meaning here; remove it, or quote the value")
        if isinstance(event, ScalarEvent):
            text = self._whole_characters(event.value, line)
            unquoted = tag not in _TEXT_TAGS and (tag is not None or event.style is None)
            if in_brackets and event.style is None and ("?" in text or text.startswith(":")):
                self.warn(line, "between brackets, put a word in quotes that holds ? or begins with :")
            spelling = self._text[event.start_mark.index : event.end_mark.index]
            if event.style == '"' and not self._is_json and "\\/" in spelling.replace("\\\\", ""):
                self.warn(line, "write / in place of \\/")
            node = self._counted(Node(line, text, unquoted, characters=len(text)), line, depth)
        else:
            node = self._counted(Node(line, is_map=isinstance(event, MappingStartEvent)), line, depth)
            while not isinstance(inner := next(self._events), CollectionEndEvent):
                node.children.append(child := self._node(inner, depth + 1, bool(getattr(event, "flow_style", False))))
                node.values += child.values
                node.characters += child.characters
                node.depth = max(node.depth, child.depth + 1)
        if anchor:
            self._anchors[anchor] = node
            if not re.fullmatch(r"[A-Za-z0-9_-]+", anchor):
                self.warn(line, f"name the anchor &{anchor} with letters, digits, '_' and '-' alone")
        return node

    def _counted(self, node: Node, line: int, depth: int) -> Node:
        self._values += node.values
        self._characters += node.characters
        if self._values > MAX_VALUES:
            raise self._refuse(line, f"expands to more than {MAX_VALUES:,} values; use fewer aliases or inline prompts")
        if self._characters > MAX_CHARACTERS:
            raise self._refuse(line, f"expands to more than {MAX_CHARACTERS >> 20} MiB of text; use fewer aliases")
        if depth + node.depth > MAX_DEPTH:
            raise self._refuse(line, f"nested more than {MAX_DEPTH} levels deep; flatten it")
        return node

    def _whole_characters(self, text: str, line: int) -> str:
        """JSON writes an emoji as two escapes, which the parser leaves apart."""
        try:
            joined = text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._refuse(line, "an escape stands for half of a character; write the character itself") from None
        if joined != text and not self._is_json:
            self.warn(line, "write a character itself in place of a pair of \\u escapes")
        return joined
