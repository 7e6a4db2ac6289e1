"""A bundle's plan.json. A spec is planned once, when its bundle is opened; all that follows reads this."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, model_validator

from parity_runner.base.document import Document
from parity_runner.base.errors import BadInput
from parity_runner.base.unknown import Extensible
from parity_runner.formats.fields import FORMAT_VERSION, StoredCompare
from parity_runner.model.calls import CacheUse
from parity_runner.model.capabilities import Feature
from parity_runner.model.waves import Cell, Request, Role, Wave
from parity_runner.plan import Block, ExperimentPlan, WorkloadPlan
from parity_runner.request_kinds.completion import Prompt

MAX_REQUEST_BYTES = 512 << 20
"""Of a plan's different requests together, as JSON."""


class WaveSettings(Document):
    """How a wave is sent: the fields of a Wave but its requests."""

    role: Annotated[Role, Extensible()]
    """What the wave is for. `before` and `after` give the references."""
    cell: str | None = None
    """The cell's ID, if it belongs to one."""
    repeat: int = 0
    """Which repeat of its cell it is, from 0."""
    streamed: bool = False
    """Whether all its replies are streamed."""
    limit: PositiveInt | None = None
    """The width of a closed loop."""
    cache: Annotated[CacheUse, Extensible()] = "Isolated"
    """How its requests may use the prefix cache."""
    stands_for: Annotated[Role, Extensible()] | None = None
    """The role of the waves that it is a lone control for."""

    def wave_of(self, requests: Iterable[Request]) -> Wave:
        return Wave(requests=tuple(requests), **settings_of(self))


def settings_of(wave: Wave | WaveSettings) -> dict[str, Any]:
    return {name: getattr(wave, name) for name in _SETTINGS}


_SETTINGS = tuple(WaveSettings.model_fields)


class _Wave(WaveSettings):
    requests: list[NonNegativeInt] = Field(min_length=1)
    """Places in its workload's `requests`."""


class _Cell(Document):
    id: str
    params: dict[str, Any]
    exercises: tuple[Annotated[Feature, Extensible()], ...] = ()


class _Workload(Document):
    name: str
    compare: StoredCompare
    only_if_effect: str | None = None
    is_generated: bool = False
    cells: list[_Cell]
    requests: list[Request]
    """Each different request once."""
    references: list[NonNegativeInt]
    """The places of those that get a reference."""
    waves: list[_Wave]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.is_generated == bool(self.cells):
            raise ValueError("it must either have cells or be generated")
        if {cell.id for cell in self.cells} != {wave.cell for wave in self.waves if wave.cell}:
            raise ValueError("its cells are not those of its waves")
        if max([*self.references, *(max(wave.requests) for wave in self.waves)], default=-1) >= len(self.requests):
            raise ValueError("it names a request that it does not list")
        return self


class StoredPlan(Document):
    format_version: int
    blocks: list[Block] = Field(min_length=1)
    workloads: list[_Workload] = Field(min_length=1)
    given_prompts: dict[str, str | tuple[int, ...]]
    """The user's own prompts, by key."""

    @classmethod
    def of(cls, plan: ExperimentPlan) -> Self:
        room = _Room()
        return cls(
            format_version=FORMAT_VERSION,
            blocks=list(plan.blocks),
            workloads=[_stored(workload, room) for workload in plan.workloads],
            given_prompts={each.key: each.given for each in plan.prompts if each.given is not None},
        )

    def encoded(self) -> bytes:
        """On one line and without defaults, since it can be large."""
        return self.model_dump_json(exclude_defaults=True).encode() + b"\n"

    def plan(self) -> ExperimentPlan:
        return ExperimentPlan(tuple(self.blocks), tuple(map(self._planned, self.workloads)))

    def _planned(self, workload: _Workload) -> WorkloadPlan:
        requests = [self._with_given_prompt(request) for request in workload.requests]
        waves = tuple(wave.wave_of(requests[at] for at in wave.requests) for wave in workload.waves)
        by_cell = defaultdict(list)
        for wave in waves:
            by_cell[wave.cell].append(wave)
        cells = tuple(
            Cell(cell.id, cell.params, tuple(by_cell[cell.id]), (), cell.exercises) for cell in workload.cells
        )
        references = tuple(requests[at] for at in workload.references)
        return WorkloadPlan(
            workload.name, workload.compare, cells, references, waves, workload.only_if_effect, workload.is_generated
        )

    def _with_given_prompt(self, request: Request) -> Request:
        if isinstance(prompt := request.input, Prompt) and prompt.key in self.given_prompts:
            return replace(request, input=replace(prompt, given=self.given_prompts[prompt.key]))
        return request


class _Room:
    """Refuses a plan that could not be read back, before it fills the memory."""

    def __init__(self) -> None:
        self._left = MAX_REQUEST_BYTES

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise BadInput(
                f"spec.workloads: plan requests of more than {MAX_REQUEST_BYTES >> 20} MiB in all; "
                "use fewer or smaller ones"
            )


@cache
def _requests() -> TypeAdapter[Request]:
    return TypeAdapter(Request)


def _stored(workload: WorkloadPlan, room: _Room) -> _Workload:
    requests: list[Request] = []
    by_content: dict[bytes, int] = {}
    by_identity: dict[int, int] = {}

    def place(request: Request) -> int:
        if id(request) not in by_identity:
            content = _requests().dump_json(request, exclude_defaults=True)
            if content not in by_content:
                room.take(len(content))
                by_content[content] = len(requests)
                requests.append(request)
            by_identity[id(request)] = by_content[content]
        return by_identity[id(request)]

    waves = [_Wave(**settings_of(wave), requests=[*map(place, wave.requests)]) for wave in workload.waves]
    return _Workload(
        name=workload.name,
        compare=workload.compare,
        only_if_effect=workload.only_if_effect,
        is_generated=workload.is_generated,
        cells=[_Cell(id=cell.id, params=cell.params, exercises=cell.exercises) for cell in workload.cells],
        references=[*map(place, workload.references)],
        requests=requests,
        waves=waves,
    )
