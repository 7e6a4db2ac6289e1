"""A wave that may still fail, and the ways in which it can be made smaller."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from parity_runner.formats.shrink import Size
from parity_runner.model.calls import Payload
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Request, Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.completion import Completion

_WORD = re.compile(r"\s*\S+")


@dataclass(frozen=True)
class Slot:
    request: Request
    prompt: tuple[int, ...] | str | None
    """None for a body that cannot be cut."""

    def __hash__(self) -> int:
        """An input may hold dictionaries."""
        return hash((self.request.key, self.request.output_tokens, self.prompt))

    @classmethod
    def of(cls, request: Request, payload: Payload) -> Self:
        return cls(request, payload.prompt if type(payload) is Completion else None)

    @property
    def has_reference(self) -> bool:
        return self.request.check == "reference"

    @property
    def payload(self) -> Completion | None:
        return None if self.prompt is None else Completion(self.prompt)

    @property
    def prompt_length(self) -> int:
        return len(_WORD.findall(self.prompt) if isinstance(self.prompt, str) else self.prompt or ())

    @property
    def output_length(self) -> int:
        return self.request.output_tokens

    def with_prompt_of(self, limit: int) -> Self:
        """Cutting the end keeps the start token, and whatever prefix the prompts share."""
        if self.prompt is None or self.prompt_length <= limit:
            return self
        prompt = self.prompt
        return replace(
            self, prompt="".join(_WORD.findall(prompt)[:limit]) if isinstance(prompt, str) else prompt[:limit]
        )

    def with_output_of(self, limit: int) -> Self:
        return replace(self, request=replace(self.request, output_tokens=min(limit, self.output_length)))

    def released_at(self, token: int | None) -> Self:
        return replace(self, request=replace(self.request, release_at=token))


@dataclass(frozen=True)
class Candidate:
    template: Wave
    """How the slots are sent. It holds no requests."""
    slots: tuple[Slot, ...]
    fills: tuple[Slot, ...] = ()

    @classmethod
    def of(cls, workload: WorkloadPlan, number: int, payload_of: Callable[[Request], Payload]) -> Self:
        def slots(*numbers: int) -> tuple[Slot, ...]:
            return tuple(Slot.of(each, payload_of(each)) for at in numbers for each in workload.waves[at].requests)

        template = replace(workload.waves[number], requests=(), repeat=0)
        return cls(template, slots(number), slots(*workload.prerequisites(number)))

    @property
    def width(self) -> int:
        return min(len(self.slots), self.template.limit or len(self.slots))

    @property
    def reason(self) -> Reason:
        if self.fills:
            return Reason.CACHE_DEPENDENT
        return Reason.BATCH_DEPENDENT if self.width > 1 else Reason.NOT_REPEATABLE

    @property
    def size(self) -> Size:
        every = (*self.fills, *self.slots)
        return Size(
            requests=len(every),
            prompt_length=sum(slot.prompt_length for slot in every),
            output_tokens=sum(slot.output_length for slot in every),
        )

    def without(self, start: int, count: int) -> Self | None:
        """None if what is left could not show the same kind of fault."""
        left = self.slots[:start] + self.slots[start + count :]
        if len(left) < min(2, self.width) or not any(slot.has_reference for slot in left):
            return None
        # Releases count the first request's tokens, so that one can wait for nobody.
        return replace(self, slots=(left[0].released_at(None), *left[1:]))

    def limited_to(self, width: int | None) -> Self:
        return replace(self, template=replace(self.template, limit=width))

    def changed(self, change: Callable[[Slot], Slot], only: int | None = None) -> Self:
        """`only` counts the fills first, and then the slots."""
        every = tuple(change(slot) if only in (None, at) else slot for at, slot in enumerate(self.fills + self.slots))
        return replace(self, fills=every[: len(self.fills)], slots=every[len(self.fills) :])
