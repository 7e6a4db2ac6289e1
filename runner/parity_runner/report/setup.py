"""What a reader needs to run an experiment again: each arm's command, build, files and device, and the hashes."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from parity_runner.formats.header import Header
from parity_runner.formats.records import Provenance
from parity_runner.formats.summary import Summary

Fact = tuple[str, str]
"""A label and its value."""


@dataclass(frozen=True)
class Start:
    arm: str
    block: int
    command: str | None
    """With its environment. None for a server that was running already."""
    facts: list[Fact]


def distinct_starts(header: Header, summary: Summary) -> list[Start]:
    """Each arm's first start, and any later one with a different build, files or device."""
    starts: dict[str, Start] = {}
    for block in summary.blocks:
        if found := block.provenance:
            variables = (f"{name}={shlex.quote(value)}" for name, value in found.env.items())
            command = None if found.attached else " ".join([*variables, shlex.join(found.command)])
            url = header.experiment.spec.url_of(block.arm)
            facts = [("URL", url), *_server_facts(found)] if url else [*_server_facts(found)]
            starts.setdefault(repr((block.arm, facts)), Start(block.arm, block.index, command, facts))
    return [*starts.values()]


def _server_facts(server: Provenance) -> Iterator[Fact]:
    build = (f"{part} {value}" for part, value in (server.engine_build or {}).items())
    yield "Engine", ", ".join([f"{server.engine} {server.engine_version or '(version unknown)'}", *build])
    named = {"Model": server.model, "Image": server.image, "Image digest": server.image_digest}
    yield from ((label, value) for label, value in named.items() if value)
    if not server.attached:
        yield "Node", server.node
    for device in server.devices:
        details = (f"{label} {value}" for label, value in device if value and label != "id" and value not in device.id)
        yield "Device", ", ".join([device.id, *details])
    yield from (("File SHA-256", f"{digest} {path}") for path, digest in server.file_hashes.items())


def experiment_facts(header: Header, summary: Summary) -> Iterator[Fact]:
    yield "Measured", f"{header.created_at[:10]} by {header.generator}, seed {header.experiment.spec.seed}"
    yield "Order of starts", " ".join(block.arm for block in summary.blocks) or "none"
    yield "Plan SHA-256", header.plan_sha256
    for workload, dataset in header.datasets.items():
        if not dataset.reference:
            yield "Dataset SHA-256", f"{dataset.sha256} {dataset.source}, for {workload}"
