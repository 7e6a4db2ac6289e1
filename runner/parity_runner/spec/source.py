"""Reads YAML or JSON into plain values, and remembers each value's line and spelling for messages."""

from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from parity_runner.errors import BadInput
from parity_runner.spec.fields import Path
from parity_runner.text import decoded

MOST_BYTES = 1 << 20
MOST_VALUES = 100_000
MOST_DEPTH = 64

_TAG = "tag:yaml.org,2002:"


@dataclass
class Source:
    """One document of a file."""

    value: Any = None
    lines: dict[Path, int] = field(default_factory=dict)
    unquoted: dict[Path, str] = field(default_factory=dict)

    def line(self, path: Path) -> int:
        """The line of `path`, or of the nearest thing around it that the file has."""
        return next(self.lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.lines)

    def replace(self, path: Path, value: object) -> None:
        parent = self.value
        for step in path[:-1]:
            parent = parent[step]
        parent[path[-1]] = value


def read_documents(data: bytes, name: str) -> list[Source]:
    if len(data) > MOST_BYTES:
        raise BadInput(f"{name}: larger than {MOST_BYTES >> 20} MiB; give the experiment's YAML file")
    text = decoded(data, name)
    yaml = YAML(typ="safe", pure=True)
    try:
        return [_Builder(yaml, name).document(node) for node in list(yaml.compose_all(text))]
    except MarkedYAMLError as error:
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        fix = "check the indentation (no tabs), the quotes and the brackets"
        raise BadInput(f"{where}: not valid YAML: {error.problem}; {fix}") from None
    except YAMLError as error:
        raise BadInput(f"{name}: not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise BadInput(f"{name}: nested more than {MOST_DEPTH} levels deep; flatten it") from None


class _Builder:
    def __init__(self, yaml: YAML, name: str) -> None:
        self._yaml = yaml
        self._name = name
        self._source = Source()
        self._visits = 0

    def document(self, node: Node) -> Source:
        self._source.value = self._build(node, (), node)
        return self._source

    def _refuse(self, node: Node, message: str) -> BadInput:
        return BadInput(f"{self._name}:{node.start_mark.line + 1}: {message}")

    def _visit(self, node: Node, depth: int) -> None:
        self._visits += 1
        if self._visits > MOST_VALUES:
            raise self._refuse(node, f"expands to more than {MOST_VALUES:,} values; use fewer aliases")
        if depth > MOST_DEPTH:
            raise self._refuse(node, f"nested more than {MOST_DEPTH} levels deep; flatten it")

    def _build(self, node: Node, path: Path, place: Node) -> Any:
        self._visit(node, len(path))
        self._source.lines[path] = place.start_mark.line + 1
        if isinstance(node, MappingNode):
            pairs = self._pairs(node, len(path))
            return {name: self._build(item, (*path, name), key) for name, (key, item) in pairs.items()}
        if isinstance(node, SequenceNode):
            return [self._build(item, (*path, index), item) for index, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and node.style is None:
            self._source.unquoted[path] = node.value
        if node.tag in (f"{_TAG}str", f"{_TAG}timestamp", f"{_TAG}value"):
            return node.value
        if node.tag not in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool", f"{_TAG}null"):
            raise self._refuse(node, f"the tag {node.tag} has no meaning here; remove it, or quote the value")
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError):
            return node.value

    def _pairs(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        self._visit(node, depth)
        if not isinstance(node, MappingNode):
            raise self._refuse(node, "<< takes maps only; point it at an anchored map")
        inherited: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, item in node.value:
            if key.tag == f"{_TAG}merge":
                for parent in item.value if isinstance(item, SequenceNode) else [item]:
                    inherited = self._pairs(parent, depth + 1) | inherited
            elif not isinstance(key, ScalarNode):
                raise self._refuse(key, "a key must be a plain word; fill in or quote any {{ template }}")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._refuse(key, f'"{key.value}" is also set on line {first}; keep one of the two')
            else:
                own[key.value] = (key, item)
        return inherited | own
