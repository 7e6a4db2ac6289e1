"""What the frozen specs planned under format 1. A record of that format names its wave by number, so its reader must
go on working out the very same waves. Today's workloads are free to plan others."""

import hashlib
import json

from parity_runner.bundle import format1
from parity_runner.formats.plan import StoredPlan
from parity_runner.loader.datasets import fetch_datasets
from parity_runner.loader.load import load
from parity_runner.model.prose import prose
from parity_runner.model.waves import Grader, Request, Validator, Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.chat import Chat
from parity_runner.request_kinds.completion import Prompt
from parity_runner.request_kinds.post import Post
from testbed.compatibility import STORED
from testbed.compatibility.promises import Facts, Surface

_FORMAT_1_SPECS = (
    "every-workload",
    "mixed-chunk-intruder",
    "nightly",
    "prefill-split-point",
    "quickstart",
    "rngd-batch-dependence",
    "sampler-refactor",
    "stored-bundle",
    "structured-output-crash",
)
"""A spec that was added later may have workloads that format 1 never had."""


def waves() -> Surface:
    # A baseline's references are of prompts that were cut from this text.
    surface: Surface = {"synthetic prose": {"sha256": _digest(prose("seed", 2000))}}
    for file in (STORED / f"specs/{name}.yaml" for name in _FORMAT_1_SPECS):
        loaded = load(str(file))
        rows = {name: each.rows for name, each in fetch_datasets(loaded.spec, file.parent, loaded.config_map).items()}
        plan = StoredPlan.model_validate(format1.plan(loaded.spec.plain(), rows)).plan()
        blocks = [(block.index, block.round, block.arm, block.stage) for block in plan.blocks]
        surface[file.stem] = {"blocks": len(blocks), "sha256": _digest(blocks)}
        surface |= {f"{file.stem} {workload.name}": _workload(workload) for workload in plan.workloads}
    return surface


def _workload(workload: WorkloadPlan) -> Facts:
    """Fields are picked by name, so that a new one, or a renamed class, changes no digest."""
    cells = [(cell.id, cell.params) for cell in workload.cells]
    planned = (workload.compare, cells, [_wave(wave) for wave in workload.waves])
    return {"waves": len(workload.waves), "sha256": _digest(planned)}


def _wave(wave: Wave) -> object:
    requests = [_request(each) for each in wave.requests]
    return wave.role, wave.streamed, wave.cell, wave.repeat, wave.limit, wave.cache, wave.stands_for, requests


def _request(request: Request) -> object:
    sampling, check = request.sampling, request.check
    return (
        request.key,
        _input(request),
        request.output_tokens,
        (float(sampling.temperature), float(sampling.top_p), sampling.top_k, sampling.seed),
        check.reason if isinstance(check, Validator) else check.tolerance if isinstance(check, Grader) else check,
        request.follow_up and request.follow_up.source,
        request.release_at,
        request.streamed,
    )


def _input(request: Request) -> object:
    content = request.input
    if isinstance(content, Prompt):
        return content.key, content.tokens, content.given, content.stem
    if isinstance(content, Chat):
        return content.messages, content.options
    assert isinstance(content, Post)
    return content.path, content.body, content.content_type


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
