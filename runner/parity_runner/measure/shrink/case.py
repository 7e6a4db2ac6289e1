"""Steps that may still show a symptom, and the ways in which they can be made smaller."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from parity_runner.formats.shrink import Size
from parity_runner.measure.shrink import bodies
from parity_runner.measure.shrink.symptom import Symptom
from parity_runner.model.calls import Payload
from parity_runner.model.sampling import Sampling
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import AT_ONCE, Request, Rule, Timing, Wave
from parity_runner.request_kinds.api import INPUT_FIELDS, ApiRequest
from parity_runner.workloads.api_rules import FollowsTheApi
from parity_runner.workloads.relations import EndsAtTheStop, EqualsItsItems


@dataclass(frozen=True)
class Slot:
    request: Request
    """Its input is a payload that needs no earlier output."""
    given_sources: tuple["Slot", ...] = ()
    """What its relation compares it with, where that cannot be derived from the request."""

    def __hash__(self) -> int:
        """An input may hold dictionaries."""
        return hash((self.request.key, self.request.output_tokens, self.prompt_length))

    @property
    def payload(self) -> Payload:
        assert isinstance(self.request.input, Payload)
        return self.request.input

    @cached_property
    def prompt_length(self) -> int:
        return sum(map(bodies.length_of, bodies.texts_of(self.payload)))

    @property
    def output_length(self) -> int:
        return self.request.output_tokens

    @property
    def is_fixed(self) -> bool:
        """Whether a sound server could break its rule if it asked for something else."""
        rule = self.request.check
        return bool(self.given_sources) or (isinstance(rule, Rule) and not isinstance(rule, FollowsTheApi))

    @property
    def alone(self) -> Self:
        return self.sent(timing=AT_ONCE, release_at=None, streamed=False)

    @property
    def sources(self) -> tuple["Slot", ...]:
        asked, relation = self.payload, self.request.relation
        if isinstance(asked, ApiRequest) and isinstance(relation, EndsAtTheStop):
            derived = [asked.changed(stop=None)]
        elif isinstance(asked, ApiRequest) and isinstance(relation, EqualsItsItems):
            derived = [asked.changed(**{INPUT_FIELDS[asked.route]: each}) for each in asked.items or ()]
        else:
            return self.given_sources
        return tuple(Slot(replace(self.alone.request, input=each, relation=None)) for each in derived)

    def sent(self, **how: Timing | int | None) -> Self:
        return replace(self, request=replace(self.request, **how))  # type: ignore[arg-type]

    def asking(self, **what: Payload | Sampling | int | None) -> Self:
        return self if self.is_fixed else replace(self, request=replace(self.request, **what))  # type: ignore[arg-type]

    def with_prompt_of(self, limit: int) -> Self:
        return self if self.prompt_length <= limit else self.asking(input=bodies.cut_to(self.payload, limit))

    def with_output_of(self, limit: int) -> Self:
        return self.asking(output_tokens=min(limit, self.output_length))

    def simpler(self) -> Iterator[Self]:
        """Each lacks one thing."""
        timing = self.request.timing
        yield self.sent(timing=replace(timing, hang_up_after=None, hang_up_at=None))
        yield self.sent(timing=replace(timing, delay=0))
        if timing.hang_up_at is None:
            yield self.sent(streamed=False)
        yield self.asking(model=None)
        yield self.asking(sampling=Sampling())
        yield from (self.asking(input=each) for each in bodies.simpler(self.payload))


@dataclass(frozen=True)
class CaseStep:
    template: Wave
    """How the slots are sent. It holds no requests."""
    slots: tuple[Slot, ...]
    times: int = 1

    @cached_property
    def wave(self) -> Wave:
        return replace(self.template, requests=tuple(slot.request for slot in self.slots))

    def without(self, start: int, count: int) -> Self:
        """Of a chain of requests, the first that is left takes the place of its head."""
        left: list[Slot] = []
        head: Timing | None = None
        for at, slot in enumerate(self.slots):
            timing = slot.request.timing
            head = head if timing.follows and at else timing
            if not start <= at < start + count:
                left.append(slot.sent(timing=replace(timing, follows=False, delay=head.delay)) if head else slot)
                head = None
        # Releases count the first request's tokens, so that one can wait for nobody.
        return replace(self, slots=(*(each.sent(release_at=None) for each in left[:1]), *left[1:]))


@dataclass(frozen=True)
class Case:
    symptom: Symptom
    steps: tuple[CaseStep, ...]
    """The symptom shows in the last."""

    @property
    def last(self) -> CaseStep:
        return self.steps[-1]

    @property
    def slots(self) -> list[Slot]:
        return [slot for step in self.steps for slot in step.slots]

    @property
    def watched(self) -> dict[int, Slot]:
        return {at: slot for at, slot in enumerate(self.last.slots) if self.symptom.watches(slot.request)}

    @property
    def keeps_cache(self) -> bool:
        return any(step.template.cache == "Kept" for step in self.steps)

    @property
    def size(self) -> Size:
        return Size(
            requests=sum(step.times * len(step.slots) for step in self.steps),
            prompt_length=sum(step.times * slot.prompt_length for step in self.steps for slot in step.slots),
            output_tokens=sum(step.times * slot.output_length for step in self.steps for slot in step.slots),
        )

    def without_steps(self, start: int, count: int) -> Self:
        """A step that fills the cache stays, or the next would hit what the references left."""
        kept = (step for at, step in enumerate(self.steps[:-1]) if not start <= at < start + count or _fills(step))
        return replace(self, steps=(*kept, self.last))

    def without_slots(self, step: int, start: int, count: int) -> Self | None:
        """None if what is left could not show the same kind of fault. `step` counts back from -1."""
        smaller = self.steps[step].without(start, count)
        needs_batch = step == -1 and self.symptom.compares and self.symptom.reason is Reason.BATCH_DEPENDENT
        if len(smaller.slots) < (2 if needs_batch else 1):
            return None
        case = self.with_step(step, smaller)
        return case if case.watched else None

    def with_step(self, at: int, step: CaseStep) -> Self:
        steps = [*self.steps]
        steps[at] = step
        return replace(self, steps=tuple(steps))

    def limited_to(self, width: int | None) -> Self:
        return self.with_step(-1, replace(self.last, template=replace(self.last.template, limit=width)))

    def changed(self, change: Callable[[Slot], Slot], only: int | None = None) -> Self:
        """`only` is a place in `slots`."""
        changed = iter([change(slot) if only in (None, at) else slot for at, slot in enumerate(self.slots)])
        steps = [replace(step, slots=tuple(next(changed) for _ in step.slots)) for step in self.steps]
        return replace(self, steps=tuple(steps))

    def plainer(self) -> Iterator[Callable[["Case"], "Case"]]:
        """Changes that each take one rule from all requests."""
        yield lambda each: each.changed(lambda slot: slot.sent(release_at=None))
        yield lambda each: each.changed(lambda slot: slot.sent(timing=AT_ONCE))
        yield lambda each: each.changed(lambda slot: slot.sent(timing=replace(slot.request.timing, delay=0)))
        yield Case._unstreamed
        if len(self.steps) == 1 and self.last.template.cache == "Kept":
            yield Case._isolated

    def _unstreamed(self) -> "Case":
        if self.symptom.reason is Reason.STREAM_DIFFERS or any(slot.request.release_at for slot in self.slots):
            return self
        plain = self.changed(lambda slot: slot.sent(streamed=slot.request.timing.hang_up_at is not None))
        if not self.last.template.streamed:
            return plain
        template = replace(self.last.template, role="checked", streamed=False, stands_for=None)
        return plain.with_step(-1, replace(plain.last, template=template))

    def _isolated(self) -> "Case":
        if self.symptom.reason is Reason.CACHE_DEPENDENT:
            return self
        return self.with_step(-1, replace(self.last, template=replace(self.last.template, cache="Isolated")))


def _fills(step: CaseStep) -> bool:
    return step.template.cache == "Fill"
