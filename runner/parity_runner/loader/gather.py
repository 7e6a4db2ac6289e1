"""Fetches the prompts and datasets that a spec points to. They are read once, when the bundle is opened."""

from collections.abc import Callable
from pathlib import Path

from parity_runner.base.errors import BadInput
from parity_runner.bundle.store import Store
from parity_runner.loader.datasets import MAX_BYTES, parse_dataset
from parity_runner.model.datasets import Dataset
from parity_runner.model.sources import ConfigMapKey, Location
from parity_runner.spec.experiment import Spec


class Unavailable(BadInput):
    """A source that only a cluster, or only a store's credentials, could provide."""


def gather(spec: Spec, directory: Path, config_map: Callable[[ConfigMapKey], bytes | None]) -> dict[str, Dataset]:
    datasets = {}
    for index, workload in enumerate(spec.workloads):
        if (source := workload.source) and source.location.is_external:
            try:
                name, data = _fetch(source.location, directory, config_map)
                datasets[workload.name] = parse_dataset(data, name, source.columns)
            except BadInput as error:
                raise type(error)(f"spec.workloads[{index}]: {error}") from None
    return datasets


def _fetch(
    location: Location, directory: Path, config_map: Callable[[ConfigMapKey], bytes | None]
) -> tuple[str, bytes]:
    if reference := location.config_map:
        if (data := config_map(reference)) is None:
            raise Unavailable(
                f"the ConfigMap {reference.name} with the key {reference.key} is not in this file; add it"
            )
        return f"{reference.name}/{reference.key}", data
    if location.url:
        parent, _, name = location.url.rpartition("/")
        if (data := Store(parent).get(name, most=MAX_BYTES)) is None:
            raise BadInput(f"{location.url}: no such object; fix the URL")
        return location.url, data
    try:
        with (file := directory / (location.file or "")).open("rb") as stream:
            return location.file or "", stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give a path relative to the spec") from None
