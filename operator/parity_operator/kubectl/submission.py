"""Reads a file into the objects that `submit` sends, and checks all that can be checked without a cluster."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parity_operator.kubectl.cluster import checked_name
from parity_operator.resources.kinds import BY_NAME, CONFIG_MAP, Kind, Object
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.loader.cluster import cluster_problems
from parity_runner.loader.datasets import DatasetUnavailable, dataset_warnings, fetch_datasets
from parity_runner.loader.explain import dotted
from parity_runner.loader.load import LoadedSpec, parse, specs_of
from parity_runner.loader.pitfalls import sglang_warnings, shared_artifacts
from parity_runner.loader.yaml import MAX_BYTES, read_documents
from parity_runner.model.fields import Path as FieldPath
from parity_runner.plan import make_plan
from parity_runner.spec.experiment import ParityExperiment, Spec
from parity_runner.spec.search import ParitySearch

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Submission:
    kind: Kind
    body: Object
    config_maps: list[Object]
    namespace: str | None
    """The one that the file names."""
    images: dict[str, str | None]
    """By arm."""
    warnings: list[str]


def read_submission(file: str, images: Sequence[str]) -> Submission:
    name = "<stdin>" if file == "-" else file
    data = _read(file)
    loaded = parse(data, name)
    resource = loaded.resource
    # Defaults stay unset, as after `kubectl apply`.
    spec = resource.spec.model_dump(mode="json", exclude_unset=True)
    if isinstance(resource, ParitySearch):
        if images:
            raise BadInput(f"--image: {name} is a search, which names its images itself; leave it out")
        specs = [*specs_of(resource)]
    else:
        holder = {"spec": spec} if isinstance(resource, ParityExperiment) else spec["template"]
        holder["spec"] |= with_images(holder["spec"], images)
        specs = [(Spec.model_validate(holder["spec"]), next(specs_of(resource))[1])]
    for each, placed in specs:
        _check_for_a_cluster(each, placed, name)
    checked = specs[0][0]
    warnings = [*loaded.warnings, *_check_datasets(checked, loaded), *sglang_warnings(checked)]
    warnings += (text for _, text in shared_artifacts(checked))

    documents = [each.value for each in read_documents(data, name) if isinstance(each.value, dict)]
    own = next(each for each in documents if each.get("kind") == resource.kind)
    maps = [each for each in documents if each.get("kind") == CONFIG_MAP.name]
    body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": _metadata(own, name), "spec": spec}
    config_maps = [each | {"metadata": _metadata(each, name)} for each in maps]
    namespaces = sorted({str(each["metadata"].get("namespace") or "") for each in (own, *maps)} - {""})
    if len(namespaces) > 1:
        raise BadInput(f"{name}: names the namespaces {listed(namespaces)}; keep one")
    if others := sorted({str(each.get("kind")) for each in documents} - {resource.kind, CONFIG_MAP.name}):
        warnings.append(f"{name}: its {listed(others)} will not be created; use `kubectl apply` for that")
    by_arm = {arm: checked.server_for(arm).image for arm in checked.arm_names}
    return Submission(BY_NAME[resource.kind], body, config_maps, next(iter(namespaces), None), by_arm, warnings)


def _read(file: str) -> bytes:
    if file == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        with Path(file).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give the path of an experiment's or a schedule's YAML") from None


def _metadata(document: Object, file: str) -> Object:
    """Drops the server-set fields that a file saved from a cluster contains."""
    given: Any = document.get("metadata")
    if not isinstance(given, dict) or not isinstance(given.get("name"), str):
        raise BadInput(f"{file}: a {document['kind']} has no metadata.name; give it one")
    metadata: Object = {"name": checked_name(given["name"])}
    for key in ("labels", "annotations"):
        values = given.get(key) or {}
        if not isinstance(values, dict) or not all(isinstance(each, str) for each in values.values()):
            raise BadInput(f"{file}: metadata.{key}: is not a map of strings; put each value in quotes")
        metadata[key] = {name: value for name, value in values.items() if name != _LAST_APPLIED}
    return metadata


def _check_for_a_cluster(spec: Spec, placed: Callable[[FieldPath], FieldPath], file: str) -> None:
    """`spec` has the images of --image, so the file's own warnings may not apply."""
    for path, text in cluster_problems(spec):
        hint = ", so set it or give --image" if path == ("server", "image") else ""
        raise BadInput(f"{file}: {dotted(placed(path))}: {text}{hint}")


def _check_datasets(spec: Spec, loaded: LoadedSpec) -> list[str]:
    """Gives their warnings."""
    locations = [workload.source.location for workload in spec.workloads if workload.source]
    # A source that is not in the file is left to the Job that opens the bundle.
    if not any(each.url for each in locations):
        with suppress(DatasetUnavailable):
            make_plan(spec, datasets := fetch_datasets(spec, Path(), loaded.config_map))
            return dataset_warnings(datasets)
    return []


def with_images(spec: Object, choices: Sequence[str]) -> Object:
    """Applies --image. An image that no arm would run is refused, since its gate would pass without testing it."""
    names = [arm["name"] for arm in spec["arms"]]
    chosen: dict[str | None, str] = {}
    for choice in choices:
        name, equals, image = choice.rpartition("=")
        if not re.fullmatch(r"\w[\w.:/@\[\]+-]*(?<![:/@])", image):
            raise BadInput(f'--image "{choice}": names no image; write IMAGE or ARM=IMAGE, and check your variables')
        if equals and name not in names:
            raise BadInput(f'--image {choice}: no arm is named "{name}"; use {listed(names, last="or")}')
        if chosen.setdefault(name or None, image) != image:
            raise BadInput(f"--image {choice}: {name or 'server.image'} is given two images; keep one")
    arms = [arm | {"image": chosen[arm["name"]]} if arm["name"] in chosen else arm for arm in spec["arms"]]
    server = spec.get("server", {})
    if None in chosen:
        if all("image" in arm for arm in arms):
            raise BadInput(
                f"--image {chosen[None]}: no arm would run it, since each has its own image; "
                f"write ARM={chosen[None]} for {listed(names, last='or')}"
            )
        spec = spec | {"server": server | {"image": chosen[None]}}
    for arm in arms:
        is_changed = arm["name"] in chosen or (None in chosen and "image" not in arm)
        if is_changed and (_template_has_image(server) or _template_has_image(arm)):
            raise BadInput(f'--image: a podTemplate sets the image of arm "{arm["name"]}"; set it in `image` instead')
    return spec | {"arms": arms}


def _template_has_image(settings: Object) -> bool:
    match settings:
        case {"podTemplate": {"spec": {"containers": list(containers)}}}:
            return any(
                isinstance(each, dict) and each.get("name") == "server" and "image" in each for each in containers
            )
    return False
