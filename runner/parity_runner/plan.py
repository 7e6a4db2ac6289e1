"""The plan: which blocks run in which order, and which waves each gets. A pure function of the spec and its data."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.evidence_kinds import compares_whole_replies
from parity_runner.model.datasets import Dataset
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import AT_ONCE, Cell, Request, Wave
from parity_runner.request_kinds.api import ApiRequest
from parity_runner.request_kinds.completion import Completion, Prompt
from parity_runner.spec.experiment import MAX_REQUESTS_PER_BLOCK, Spec
from parity_runner.spec.rounds import Repeat
from parity_runner.spec.search import SearchSpec
from parity_runner.spec.workload import Workload
from parity_runner.workloads.kind import WorkloadContext

MAX_PROMPT_TOKENS = 50_000_000
"""In all of the different prompts, which a runner holds at once."""
MAX_WAVE_TOKENS = 5_000_000
MAX_WAVES = 1_000_000
"""Under load, over all blocks. Each becomes a file of the bundle."""
MAX_CANDIDATES = 100_000_000
"""Of all positions that are scored for a distance, over all blocks. Sealing holds them at once, in 8 bytes each."""
_GREEDY_CONTROLS = 4
GREEDY = "/greedy"
"""Ends the key of a sampled request's greedy control."""
_WARM_UP_TOKENS = 8
_MIN_SAMPLE = 4
_ONE_SAMPLED_IN = 16


@dataclass(frozen=True)
class Block:
    index: int
    round: int
    arm: str
    stage: int = 0
    """1 for the blocks that run only if the first stage shows an effect."""


@dataclass(frozen=True)
class WorkloadPlan:
    name: str
    compare: tuple[str, ...]
    cells: tuple[Cell, ...]
    references: tuple[Request, ...]
    """Each distinct request that gets a reference."""
    waves: tuple[Wave, ...]
    """Warm-ups, references, the cells' waves, and a sample of the references again."""
    only_if_effect: str | None
    is_generated: bool = False
    """It plans no waves, and chooses all as it runs."""

    @property
    def compares_whole_replies(self) -> bool:
        return compares_whole_replies(self.compare)

    @cached_property
    def sources(self) -> frozenset[str]:
        """The requests whose outputs later ones are built from."""
        follow_ups = (each.follow_up for wave in self.waves for each in wave.requests if each.follow_up)
        return frozenset(source for each in follow_ups for source in each.sources)

    @cached_property
    def candidates(self) -> int:
        """How many candidates per token its distance is measured on. 0 if it measures none."""
        return max((request.candidates for request in self.references), default=0)

    @cached_property
    def reference_waves(self) -> dict[str, int]:
        """By request, the first wave that can give its reference."""
        lone = [(at, wave) for at, wave in enumerate(self.waves) if wave.gives_references]
        return {request.key: at for at, wave in reversed(lone) for request in wave.requests}

    def prerequisites(self, number: int) -> list[int]:
        """The waves that must be sent just before this one: the sources of its follow-ups, and a cache's filling."""
        wave = self.waves[number]
        follow_ups = [each.follow_up for each in wave.requests if each.follow_up]
        sources = {each.source for each in follow_ups if not each.takes_references}
        latest = {each.key: at for at in range(number) for each in self.waves[at].requests if each.key in sources}
        fills = [at for at in range(number) if wave.cache == "Hit" and self.waves[at].cache == "Fill"]
        earlier = sorted({*latest.values(), *fills[-1:]})
        return [each for at in earlier for each in (*self.prerequisites(at), at)]

    def extended_by(self, chosen: Sequence[Wave]) -> "WorkloadPlan":
        """With the waves that the workload chose as it ran, and the cells and references that they add."""
        if not chosen:
            return self
        planned = {cell.id for cell in self.cells}
        cells: dict[str, list[Wave]] = {}
        references = {request.key: request for request in self.references}
        for wave in chosen:
            if wave.cell and wave.cell not in planned:
                cells.setdefault(wave.cell, []).append(wave)
            for request in (each for each in wave.requests if each.check == "reference"):
                references.setdefault(request.key, request)
        return replace(
            self,
            cells=(
                *self.cells,
                *(
                    Cell(cell, {"tried": True} if self.is_generated else {}, tuple(waves))
                    for cell, waves in cells.items()
                ),
            ),
            references=tuple(references.values()),
            waves=(*self.waves, *chosen),
        )

    @property
    def stage(self) -> int:
        return int(self.only_if_effect is not None)


@dataclass(frozen=True)
class ExperimentPlan:
    blocks: tuple[Block, ...]
    workloads: tuple[WorkloadPlan, ...]

    @cached_property
    def prompts(self) -> tuple[Prompt, ...]:
        """Those that a tokenizer must make, in the order of their first use."""
        inputs = (request.input for workload in self.workloads for wave in workload.waves for request in wave.requests)
        return tuple({each.key: each for each in inputs if isinstance(each, Prompt)}.values())

    @property
    def width(self) -> int:
        """Of the widest wave."""
        return max((wave.width for workload in self.workloads for wave in workload.waves), default=1)

    def workloads_of(self, stage: int) -> list[WorkloadPlan]:
        return [workload for workload in self.workloads if workload.stage == stage]

    def requests_per_block(self, stage: int) -> int:
        return sum(len(wave.requests) for workload in self.workloads_of(stage) for wave in workload.waves)

    def after(self, block: Block) -> list[Block]:
        return [each for each in self.blocks if each.index > block.index]

    def ending_with(self, block: Block) -> "ExperimentPlan":
        """Without the later rounds of that block's stage."""
        due = (each for each in self.blocks if each.stage != block.stage or each.round <= block.round)
        return replace(self, blocks=tuple(due))

    def given_effects_in(self, names: Collection[str]) -> "ExperimentPlan":
        """The plan once it is known in which workloads the arms differed."""
        due = tuple(workload for workload in self.workloads if workload.only_if_effect in (None, *names))
        stages = {workload.stage for workload in due}
        return replace(self, workloads=due, blocks=tuple(block for block in self.blocks if block.stage in stages))


def make_plan(spec: Spec, datasets: Mapping[str, Dataset]) -> ExperimentPlan:
    """A workload whose dataset has not been read gets no waves."""
    rows = {name: len(dataset.rows) for name, dataset in datasets.items()}
    # Counted first, since making that many would take minutes and all of the memory.
    if sum(workload.kind.size(rows.get(workload.name)) for workload in spec.workloads) > MAX_REQUESTS_PER_BLOCK:
        raise BadInput(
            f"spec.workloads: plan more than {MAX_REQUESTS_PER_BLOCK:,} requests per block; "
            "use fewer rows, cells or repeats"
        )
    _check_prompts(sum(workload.kind.filler_words for workload in spec.workloads))
    workloads = tuple(_plan_workload(spec, workload, datasets.get(workload.name)) for workload in spec.workloads)
    plan = ExperimentPlan(blocks_of(spec), workloads)
    _check_repeated_cells(spec, plan)
    _check_limits(plan)
    return plan


def _check_repeated_cells(spec: Spec, plan: ExperimentPlan) -> None:
    """A workload whose dataset has not been read yet has no cells to go by."""
    known = [cell.id for workload in plan.workloads for cell in workload.cells]
    unread = tuple(f"{each.name}/" for each in plan.workloads if not (each.cells or each.is_generated))
    for index, cell in enumerate(spec.repeat.cells if spec.repeat else ()):
        if cell not in known and not cell.startswith(unread):
            choices = listed(known, last="or") or "a workload that is not fuzz"
            raise BadInput(f'spec.repeat.cells[{index}]: no cell is named "{cell}"; use {choices}')


def require_a_time(search: SearchSpec, plan: ExperimentPlan) -> None:
    is_read = all(each.cells or each.is_generated for each in plan.workloads)
    if search.fastest and is_read and not any(w.role == "timed" for each in plan.workloads for w in each.waves):
        raise BadInput("spec.template.spec.workloads: none is timed, so nothing can be the fastest; add a matrix")


def _check_prompts(tokens: int) -> None:
    if tokens > MAX_PROMPT_TOKENS:
        raise BadInput(
            f"spec.workloads: plan prompts of {tokens:,} tokens in all, which is more than {MAX_PROMPT_TOKENS:,}; "
            "use shorter prompts, or a lower concurrency"
        )


def _check_limits(plan: ExperimentPlan) -> None:
    _check_prompts(sum(prompt.tokens or 0 for prompt in plan.prompts))
    waves = candidates = 0
    for index, workload in enumerate(plan.workloads):
        load = [wave for wave in workload.waves if wave.cell]
        blocks = sum(block.stage == workload.stage for block in plan.blocks)
        waves += len(load) * blocks
        # Each output may be scored by its own arm and by the baseline.
        generated = (each for wave in workload.waves if not wave.streamed for each in wave.requests)
        candidates += 2 * blocks * sum(each.output_tokens * each.candidates for each in generated)
        # A chat reply may end long before its limit, so only outputs of a fixed length are counted.
        outputs = (sum(r.output_tokens for r in wave.requests if r.input.has_fixed_length) for wave in load)
        if (tokens := max(outputs, default=0)) > MAX_WAVE_TOKENS:
            raise BadInput(
                f"spec.workloads[{index}]: plans {tokens:,} output tokens in one wave, which is more than "
                f"{MAX_WAVE_TOKENS:,}; use shorter outputs, or fewer requests"
            )
    if candidates > MAX_CANDIDATES:
        raise BadInput(
            f"spec.workloads: plan {candidates:,} scored candidates over all blocks, which is more than "
            f"{MAX_CANDIDATES:,}; use fewer sequences, candidates or rounds"
        )
    if waves > MAX_WAVES:
        raise BadInput(
            f"spec.workloads: plan {waves:,} waves over all blocks, which is more than {MAX_WAVES:,}; "
            "use fewer rows, repeats or rounds"
        )


def _needs_one_block(spec: Spec) -> bool:
    """A server at a URL is not started again, so new requests show more than the same ones a second time."""
    is_lone = len(spec.arms) == 1 and spec.rounds in (1, "Auto") and spec.server_for(spec.arm_names[0]).url
    return bool(is_lone) and all(workload.kind.is_generated for workload in spec.workloads)


def blocks_of(spec: Spec) -> tuple[Block, ...]:
    stages = 1 + any(workload.only_if_effect for workload in spec.workloads)
    order: list[tuple[int, str, int]] = []
    if _needs_one_block(spec):
        return (Block(0, 0, spec.arm_names[0]),)
    for number in range(spec.rounds_per_stage * stages):
        arms = spec.arm_names[::-1] if number % 2 else spec.arm_names
        turns = spec.arm_names if spec.rounds == "Once" else arms + arms[::-1]
        order += [(number, arm, number // spec.rounds_per_stage) for arm in turns]
    return tuple(Block(index, *rest) for index, rest in enumerate(order))


def context_of(spec: Spec, workload: Workload, dataset: Dataset | None) -> WorkloadContext:
    rows = dataset.rows if dataset else workload.inline_rows
    compare, sampling = workload.compare or spec.compare, workload.sampling.for_requests()
    return WorkloadContext(workload.name, spec.seed, sampling, rows, spec.gates.allow_rounding, compare)


def _plan_workload(spec: Spec, workload: Workload, dataset: Dataset | None) -> WorkloadPlan:
    context = context_of(spec, workload, dataset)
    compare = workload.compared(spec.compared)
    if (workload.source or workload.kind.reference_bundle) and context.rows is None:
        return WorkloadPlan(workload.name, compare, (), (), (), workload.only_if_effect)
    if workload.kind.is_generated:
        return WorkloadPlan(workload.name, compare, (), (), (), workload.only_if_effect, is_generated=True)
    cells = _repeated(workload.kind.cells(context), spec.repeat)
    load = [wave for cell in cells for wave in cell.waves]
    compared = [request for wave in load for request in wave.requests if request.check == "reference"]
    compared += (request for cell in cells for request in cell.references)
    requests = _in_order({request.key: request for request in compared + _greedy_control(compared)})
    waves = (
        *_warm_ups(workload.name, requests, load),
        *(Wave("before", (request,)) for request in requests),
        *(Wave("before", (each,), streamed=True) for each in requests if _has_to_stream_alike(each)),
        *load,
        *(Wave("after", (request,)) for request in _sent_again(requests, load)),
        *_stream_control(load),
    )
    return WorkloadPlan(workload.name, compare, cells, requests, waves, workload.only_if_effect)


def _repeated(cells: list[Cell], repeat: Repeat | None) -> tuple[Cell, ...]:
    if repeat is None:
        return tuple(cells)
    chosen = {cell.id for cell in cells if cell.id in repeat.cells or not repeat.cells}
    once = sum(len(wave.requests) for cell in cells if cell.id in chosen for wave in cell.waves)
    if once * repeat.times > MAX_REQUESTS_PER_BLOCK:
        raise BadInput(f"spec.repeat: plans more than {MAX_REQUESTS_PER_BLOCK:,} requests per block; use fewer times")

    def over_and_over(cell: Cell) -> Cell:
        step = 1 + max(wave.repeat for wave in cell.waves)
        waves = (replace(wave, repeat=wave.repeat + at * step) for at in range(repeat.times) for wave in cell.waves)
        return replace(cell, waves=tuple(waves))

    return tuple(over_and_over(cell) if cell.id in chosen else cell for cell in cells)


def _sent_again(references: tuple[Request, ...], load: list[Wave]) -> list[Request]:
    """The references that are taken again after the load, whatever it showed.

    The load itself checks most, and another start repeats them all. Neither shows a server that goes bad with age, so
    a sample from the shortest to the longest does. One that no wave checks would otherwise be seen once in a block.
    """
    checked = {each.key for wave in load for each in wave.requests if each.check == "reference"}
    by_length = sorted(
        (each for each in references if each.key in checked), key=lambda each: (input_tokens(each), each.output_tokens)
    )
    count, last = max(_MIN_SAMPLE, math.ceil(len(by_length) / _ONE_SAMPLED_IN)), len(by_length) - 1
    sample = {by_length[round(at * last / (count - 1))].key for at in range(count) if by_length}
    return [each for each in references if each.key in sample or each.key not in checked]


def input_tokens(request: Request) -> int:
    """Estimated, where only the server's tokenizer knows."""
    content = request.input
    if isinstance(content, Prompt) and (content.tokens or content.given is not None):
        return content.tokens or len(content.given or ()) // (4 if isinstance(content.given, str) else 1)
    if isinstance(content, Completion) and not isinstance(content.prompt, str):
        return len(content.prompt)
    return len(json.dumps(content.hashed(), ensure_ascii=False)) // 4


def _in_order(requests: dict[str, Request]) -> tuple[Request, ...]:
    """Each as it is sent alone, and after those that it takes to build or to check it."""
    ordered: dict[str, Request] = {}

    def add(request: Request) -> None:
        for source in request.sources:
            if source in requests and source not in ordered:
                add(requests[source])
        ordered.setdefault(request.key, request if request.timing == AT_ONCE else replace(request, timing=AT_ONCE))

    for request in requests.values():
        add(request)
    return tuple(ordered.values())


def _has_to_stream_alike(request: Request) -> bool:
    return isinstance(request.input, ApiRequest) and request.input.generates and not request.key.endswith(GREEDY)


def _greedy_control(requests: list[Request]) -> list[Request]:
    """Shows that the engine samples at all, and tells one that ignores the seed from one that is not repeatable."""
    sampled = {e.key: e for e in requests if e.sampling.temperature and isinstance(e.input, Prompt | ApiRequest)}
    return [
        replace(sampled[key], key=key + GREEDY, sampling=Sampling(), relation=None)
        for key in [*sampled][:_GREEDY_CONTROLS]
    ]


def _stream_control(load: list[Wave]) -> list[Wave]:
    """Without one lone stream, a fault of streaming would be blamed on the batch."""
    streamed = [wave for wave in load if wave.streamed]
    compared = [(wave, request) for wave in streamed for request in wave.requests if request.check == "reference"]
    if all(wave.width > 1 for wave in streamed):
        first = (
            (wave, replace(each, timing=AT_ONCE)) for wave, each in compared if not isinstance(each.input, ApiRequest)
        )
        return [Wave("after", (each,), streamed=True, stands_for=wave.role) for wave, each in islice(first, 1)]
    return []


def _warm_ups(workload: str, requests: tuple[Request, ...], load: list[Wave]) -> list[Wave]:
    """One lone request per shape, and one stream.

    Shapes that otherwise come only under load are among them, so that a refusal reads as a fault of the spec.
    """
    unreferenced = (each for wave in load for each in wave.requests if each.check != "reference" and not each.follow_up)
    lone: dict[str, Request] = {}
    for request in (each for each in (*requests, *unreferenced) if not each.follow_up):
        shape, content = request.input.warm_up()
        # Real traffic has as many lengths as requests.
        length = _WARM_UP_TOKENS if request.optional else request.output_tokens
        if (key := f"{workload}/in{shape}-out{length}/warmup") not in lone:
            alone = replace(request, check=None, release_at=None, timing=AT_ONCE, relation=None)
            lone[key] = replace(alone, key=key, input=content, output_tokens=length)
    first = next(iter(lone.values()))
    streams = [Wave("warmup", (first,), streamed=True)] if any(wave.streamed for wave in load) else []
    return [*(Wave("warmup", (request,)) for request in lone.values()), *streams]
