"""Loads the one ParityExperiment or ParitySchedule of a file."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path as File
from typing import Any

from pydantic import ValidationError

from parity_runner.errors import BadInput
from parity_runner.spec.experiment import GROUP, KIND, VERSION, Experiment, Spec
from parity_runner.spec.explain import dotted, problems
from parity_runner.spec.fields import Path
from parity_runner.spec.schedule import SCHEDULE_KIND, Schedule
from parity_runner.spec.source import MOST_BYTES, Source, read_documents
from parity_runner.spec.sources import ConfigMapKey

_MODELS: dict[str, type[Experiment | Schedule]] = {KIND: Experiment, SCHEDULE_KIND: Schedule}
# kubectl reads YAML 1.1, in which these words are booleans.
_OLD_BOOLEANS = {"y", "n", "yes", "no", "on", "off"}


@dataclass(frozen=True)
class Loaded:
    resource: Experiment | Schedule
    warnings: tuple[str, ...]
    config_maps: dict[str, dict[str, Any]]
    """The data of the ConfigMaps beside it in the file."""

    @property
    def spec(self) -> Spec:
        """The experiment's, or the schedule's template's."""
        return self.resource.spec if isinstance(self.resource, Experiment) else self.resource.spec.template.spec

    @property
    def experiment(self) -> Experiment:
        if isinstance(self.resource, Schedule):
            raise BadInput(f"kind: a {SCHEDULE_KIND} needs a cluster; apply it, or run its template as a {KIND}")
        return self.resource

    def config_map(self, reference: ConfigMapKey) -> bytes | None:
        text = self.config_maps.get(reference.name, {}).get(reference.key)
        return text.encode() if isinstance(text, str) else None


def load(file: str) -> Loaded:
    """Read `file`, or standard input for `-`."""
    if file == "-":
        return parse(sys.stdin.buffer.read(MOST_BYTES + 1), "<stdin>")
    try:
        with File(file).open("rb") as stream:
            return parse(stream.read(MOST_BYTES + 1), file)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give the path of a {KIND}'s YAML file") from None


def parse(data: bytes, name: str) -> Loaded:
    documents = read_documents(data, name)
    source = _the_resource(documents, name)
    model = _MODELS[source.value["kind"]]
    source.value.pop("status", None)
    _drop_nulls(source.value)
    words = [path for path in _wanting_text(source, model) if path in source.unquoted]
    for path in words:
        # The spelling counts, not the number: 1.10 stays "1.10".
        source.replace(path, source.unquoted[path])
    words += [path for path, word in source.unquoted.items() if word.lower() in _OLD_BOOLEANS]

    def at(path: Path) -> str:
        return f"{name}:{source.line(path)}: {dotted(path)}"

    try:
        resource = model.model_validate(source.value)
    except ValidationError as error:
        raise BadInput("\n".join(f"{at(path)}: {text}" for path, text in problems(error, model))) from None
    warnings = (
        f'{at(path)}: read as the text "{source.unquoted[path]}"; put it in quotes, or kubectl apply refuses it'
        for path in words
    )
    return Loaded(resource, tuple(warnings), dict(_config_maps(documents)))


def _config_maps(documents: list[Source]) -> Iterator[tuple[str, dict[str, Any]]]:
    for document in documents:
        match document.value:
            case {"kind": "ConfigMap", "metadata": {"name": str(name)}, "data": dict(data)}:
                yield name, data


def _the_resource(documents: list[Source], name: str) -> Source:
    found = [each for each in documents if isinstance(each.value, dict) and each.value.get("kind") in [*_MODELS]]
    if not found:
        raise BadInput(
            f"{name}: kind: no document is a {KIND}; begin with `apiVersion: {GROUP}/{VERSION}` and `kind: {KIND}`"
        )
    if len(found) > 1:
        raise BadInput(f"{name}:{found[1].line(())}: a second {found[1].value['kind']}; give each its own file")
    return found[0]


def _drop_nulls(value: Any) -> None:
    """As the API server does, take an empty field as left out. In a pod template, null deletes."""
    if isinstance(value, list):
        for item in value:
            _drop_nulls(item)
    elif isinstance(value, dict):
        for key, item in list(value.items()):
            if item is None:
                del value[key]
            elif key != "podTemplate":
                _drop_nulls(item)


def _wanting_text(source: Source, model: type[Experiment | Schedule]) -> list[Path]:
    try:
        model.model_validate(source.value)
    except ValidationError as error:
        return [detail["loc"] for detail in error.errors() if detail["type"] == "string_type"]
    return []
