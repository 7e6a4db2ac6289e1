"""The plan: which blocks run in which order, and which waves each gets. A pure function of the spec."""

from dataclasses import dataclass

from parity_runner.spec.experiment import Spec
from parity_runner.spec.fields import Evidence
from parity_runner.spec.workload import Workload
from parity_runner.workloads.waves import Cell, Prompt, Request, Wave


@dataclass(frozen=True)
class Block:
    index: int
    round: int
    arm: str


@dataclass(frozen=True)
class WorkloadPlan:
    name: str
    compare: tuple[Evidence, ...]
    cells: tuple[Cell, ...]
    requests: tuple[Request, ...]
    """Each distinct request that gets a reference."""
    waves: tuple[Wave, ...]
    """Warm-ups, references, the cells' waves, and references again."""


@dataclass(frozen=True)
class Plan:
    spec: Spec
    blocks: tuple[Block, ...]
    workloads: tuple[WorkloadPlan, ...]

    @property
    def requests_per_block(self) -> int:
        return sum(len(wave.requests) for workload in self.workloads for wave in workload.waves)

    @property
    def prompts(self) -> list[Prompt]:
        waves = (wave for workload in self.workloads for wave in workload.waves)
        return list(dict.fromkeys(request.prompt for wave in waves for request in wave.requests))

    def input_owner(self, arm: str) -> str:
        """The arm whose tokenizer makes this arm's inputs: the first of those it is linked to by armsAgree."""
        linked = {arm}
        for _ in self.spec.arms:
            linked |= {name for pair in self.spec.agreeing_pairs if linked & set(pair) for name in pair}
        return next(name for name in self.spec.arm_names if name in linked)


def make_plan(spec: Spec) -> Plan:
    return Plan(spec, blocks_of(spec), tuple(_plan_workload(spec, workload) for workload in spec.workloads))


def blocks_of(spec: Spec) -> tuple[Block, ...]:
    order: list[tuple[int, str]] = []
    for number in range(spec.rounds):
        arms = spec.arm_names[::-1] if number % 2 else spec.arm_names
        order += [(number, arm) for arm in arms + arms[::-1]]
    return tuple(Block(index, number, arm) for index, (number, arm) in enumerate(order))


def _plan_workload(spec: Spec, workload: Workload) -> WorkloadPlan:
    cells = tuple(workload.recipe.cells(workload.name))
    load = [wave for cell in cells for wave in cell.waves]
    requests = tuple({request.key: request for wave in load for request in wave.requests}.values())
    waves = (
        *_warm_ups(workload.name, requests),
        *(Wave("before", (request,)) for request in requests),
        *load,
        *(Wave("after", (request,)) for request in requests),
        *_stream_control(load),
    )
    return WorkloadPlan(workload.name, workload.compare or spec.compare, cells, requests, waves)


def _stream_control(load: list[Wave]) -> list[Wave]:
    """Without one lone stream, a fault of streaming would be blamed on the batch."""
    streamed = [wave for wave in load if wave.streamed]
    if all(len(wave.requests) > 1 for wave in streamed):
        return [Wave("after", wave.requests[:1], streamed=True) for wave in streamed[:1]]
    return []


def _warm_ups(workload: str, requests: tuple[Request, ...]) -> list[Wave]:
    """One lone request per shape, and one stream. Their prompts are their own, so they warm no cache."""
    shapes = dict.fromkeys((request.prompt.tokens, request.output_tokens) for request in requests)
    lone = [
        Request(f"{workload}/in{length}-out{output}/warmup", Prompt(f"in{length}/warmup", length), output)
        for length, output in shapes
    ]
    return [*(Wave("warmup", (request,)) for request in lone), Wave("warmup", (lone[0],), streamed=True)]
