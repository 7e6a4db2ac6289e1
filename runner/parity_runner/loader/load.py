"""Loads the one ParityExperiment or ParitySchedule of a file."""

import base64
import difflib
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path as File

from pydantic import ValidationError

from parity_runner.base.errors import BadInput
from parity_runner.base.redaction import Redactor, secrets_in_spec
from parity_runner.loader.cluster import refused_values, unfit_for_a_cluster, unknown_fields
from parity_runner.loader.explain import dotted, problems
from parity_runner.loader.spelling import settle
from parity_runner.loader.yaml import MAX_BYTES, ParsedResource, parse_nodes, sources_in
from parity_runner.model.fields import Path, Problem
from parity_runner.model.sources import ConfigMapKey
from parity_runner.spec.experiment import GROUP, KIND, VERSION, ParityExperiment, Spec
from parity_runner.spec.schedule import SCHEDULE_KIND, ParitySchedule

_MODELS: dict[str, type[ParityExperiment | ParitySchedule]] = {KIND: ParityExperiment, SCHEDULE_KIND: ParitySchedule}
_MAX_APPLIED_BYTES = 256 << 10
"""`kubectl apply` copies a resource into one of its annotations, which may be this large in all."""
_MAX_MESSAGES = 50


@dataclass(frozen=True)
class Loaded:
    resource: ParityExperiment | ParitySchedule
    warnings: tuple[str, ...]
    """About spellings that are ambiguous, or that kubectl refuses."""
    cluster_warnings: tuple[str, ...]
    """About what a cluster needs, and a local run does not."""
    config_maps: dict[tuple[str, str], bytes]
    """The data of the ConfigMaps beside it in the file, by name and key."""

    @property
    def spec(self) -> Spec:
        """The experiment's, or the schedule's template's."""
        return _spec_of(self.resource)[1]

    @property
    def experiment(self) -> ParityExperiment:
        if isinstance(self.resource, ParitySchedule):
            raise BadInput(f"kind: a {SCHEDULE_KIND} needs a cluster; apply it, or run its template as a {KIND}")
        return self.resource

    def config_map(self, reference: ConfigMapKey) -> bytes | None:
        return self.config_maps.get((reference.name, reference.key))


def load(file: str) -> Loaded:
    """Read `file`, or standard input for `-`."""
    if file == "-":
        return parse(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>")
    try:
        with File(file).open("rb") as stream:
            return parse(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give the path of a {KIND}'s YAML file") from None


def parse(data: bytes, name: str) -> Loaded:
    parsed = parse_nodes(data, name)
    sources = [source for document in parsed.documents for source in sources_in(document, name)]
    source = _the_resource(sources, name)
    model = _MODELS[source.value["kind"]]
    source.value.pop("status", None)

    def placed(remarks: Iterable[tuple[Path, str]]) -> list[str]:
        redact = Redactor(secrets_in_spec(source.value))
        distinct = list(dict.fromkeys(remarks))[:_MAX_MESSAGES]
        return [f"{name}:{source.line(path)}: {dotted(path)}: {redact(text)}" for path, text in distinct]

    metadata = source.value.get("metadata")
    faults = list(unknown_fields(metadata)) if isinstance(metadata, dict) else []
    try:
        remarks = settle(source, model)
        resource = model.model_validate(source.value)
    except Problem as problem:
        faults.append((problem.path, str(problem)))
    except ValidationError as error:
        faults += problems(error, model)
    if faults:
        raise BadInput("\n".join(placed(faults)))

    root, spec = _spec_of(resource)
    needs = [((*root, *path), text) for path, text in unfit_for_a_cluster(spec)]
    needs += refused_values(source.value["metadata"])
    if len(json.dumps(source.value["spec"], ensure_ascii=False, separators=(",", ":")).encode()) > _MAX_APPLIED_BYTES:
        needs.append((("spec",), "is too large for a plain kubectl apply; use kubectl apply --server-side"))
    warnings = (*parsed.warnings[:_MAX_MESSAGES], *placed(remarks), *list(_strays(sources, name))[:_MAX_MESSAGES])
    return Loaded(resource, warnings, tuple(placed(needs)), _config_maps(sources, name))


def _spec_of(resource: ParityExperiment | ParitySchedule) -> tuple[Path, Spec]:
    if isinstance(resource, ParityExperiment):
        return ("spec",), resource.spec
    return ("spec", "template", "spec"), resource.spec.template.spec


def _kind(source: ParsedResource) -> str:
    kind = source.value.get("kind") if isinstance(source.value, dict) else None
    return kind if isinstance(kind, str) else ""


def _the_resource(sources: list[ParsedResource], name: str) -> ParsedResource:
    found = [each for each in sources if _kind(each) in _MODELS]
    if len(found) > 1:
        raise BadInput(f"{name}:{found[1].line(())}: a second {_kind(found[1])}; give each its own file")
    if found:
        return found[0]
    for source in sources:
        for close in difflib.get_close_matches(_kind(source)[:100], _MODELS, n=1, cutoff=0.8):
            raise BadInput(
                f'{name}:{source.line(("kind",))}: kind: "{_kind(source)}" is no kind; did you mean {close}?'
            )
    raise BadInput(
        f"{name}: kind: no document is a {KIND}; begin with `apiVersion: {GROUP}/{VERSION}` and `kind: {KIND}`"
    )


def _strays(sources: list[ParsedResource], name: str) -> Iterator[str]:
    """A --- in the wrong place would otherwise cut the rest of a spec off, its gates perhaps."""
    for source in sources:
        if not (_kind(source) and "apiVersion" in source.value):
            yield (
                f"{name}:{source.line(())}: this document has no kind or apiVersion, so it is ignored, and kubectl "
                "apply refuses it; remove it, or the --- before it"
            )


def _config_maps(sources: list[ParsedResource], name: str) -> dict[tuple[str, str], bytes]:
    found: dict[tuple[str, str], bytes] = {}
    for source in sources:
        match source.value:
            case {"kind": "ConfigMap", "metadata": {"name": str(own)}}:
                for key, data in _data(source):
                    if found.setdefault((own, key), data) != data:
                        raise BadInput(f"{name}:{source.line(())}: a second ConfigMap {own} with {key}; keep one")
    return found


def _data(source: ParsedResource) -> Iterator[tuple[str, bytes]]:
    """`kubectl create configmap` puts a file that is not UTF-8 under binaryData."""
    for field in ("data", "binaryData"):
        entries = source.value.get(field)
        for key, value in entries.items() if isinstance(entries, dict) else ():
            if isinstance(value, str):
                with suppress(ValueError):
                    yield key, value.encode() if field == "data" else base64.b64decode(value)
