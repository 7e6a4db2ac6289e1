"""Numbers the waves that the scenarios make, takes each request's reference, and keeps count of what they cost."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from parity_runner.model.calls import Input
from parity_runner.model.output import Output
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import AT_ONCE, Request, Role, Wave
from parity_runner.request_kinds.api import ApiRequest, is_a_batch
from parity_runner.workloads.api_rules import FollowsTheApi
from parity_runner.workloads.kind import WorkloadContext, WorkloadHistory

T = TypeVar("T")
Waves = Generator[Wave, None, T]
"""Each wave has been sent, and is in the history, by the time that the generator goes on."""

_GREEDY = Sampling()


class FuzzTrace:
    def __init__(self, context: WorkloadContext, history: WorkloadHistory, wave_seconds: float) -> None:
        self.context = context
        self.history = history
        self.longest_wave = wave_seconds
        self.requests = history.spent.requests
        self.seconds = history.spent.seconds
        self.waves = history.spent.waves
        self.outputs: list[Output] = []
        """Of its last wave."""
        self.preempted = False
        self._clock: float | None = None
        self._streams: dict[str, bool] = {}
        """By request: whether the server streams it."""
        self._tried: set[str] = set()

    @property
    def wave_seconds(self) -> float:
        """How long one wave should take at most. The first seconds go to many small ones."""
        return min(self.longest_wave, max(self.longest_wave / 4, self.seconds / 8))

    def request(
        self, label: str, content: Input, output_tokens: int, sampling: Sampling = _GREEDY, **how: Any
    ) -> Request:
        """Its key follows from all that it asks, so it is the same request in every block that has it."""
        asked = [content.hashed(), content.features, output_tokens, sampling.hashed(), repr(sorted(how.items()))]
        digest = hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:10]
        made = self.context.request(f"{label}-{digest}", content, output_tokens, optional=True, **how)
        return replace(made, sampling=sampling, judged=made.judged and content.is_scorable)

    def send(self, role: Role, requests: Iterable[Request], **how: Any) -> Waves[float]:
        """Gives how long it took."""
        self.waves += 1
        yield (wave := Wave(role, tuple(requests), repeat=self.waves, **how))
        self.outputs, self.preempted = [*self.history.last_outputs], self.history.last_preempted
        self.requests += len(wave.requests)
        began, ended = min((o.sent for o in self.outputs), default=0), max((o.ended for o in self.outputs), default=0)
        if self.outputs:
            self.seconds += ended - (began if self._clock is None else self._clock)
            self._clock = ended
        return ended - began

    def ask(self, request: Request) -> Waves[Output | None]:
        """Alone, unchecked, and without the cost of emptying the cache. None if it was refused or failed."""
        yield from self.send("setup", [replace(request, check=None, judged=False)], cache="Kept")
        return next((each for each in self.outputs if not each.error), None)

    def referenced(self, requests: Iterable[Request], *, stream: bool = True) -> Waves[list[Request]]:
        """Those that have a reference. With `stream`, each is also streamed alone."""
        found = []
        for request in requests:
            if request.key not in self._tried:
                self._tried.add(request.key)
                yield from self.send("before", [request])
            if request.key not in self.history.references:
                continue
            found.append(request)
            is_text = not isinstance(request.input, ApiRequest) or request.input.generates
            if stream and is_text and request.key not in self._streams:
                yield from self.check("streams", [request], streamed=True)
                self._streams[request.key] = bool(self.outputs) and not self.outputs[0].error
        return found

    def reference(self, request: Request) -> Output:
        return self.history.references[request.key]

    def latency(self, request: Request) -> float:
        return self.reference(request).ended - self.reference(request).sent

    def streams(self, request: Request) -> bool:
        return self._streams.get(request.key, False)

    def check(self, cell: str, requests: Iterable[Request], **how: Any) -> Waves[float]:
        """Under gates.allowRounding, what cannot be scored is compared only where no rounding can touch it."""
        sent = [*requests]
        if self.context.allows_rounding:
            is_exact = len(sent) == 1 and not (
                how.get("cache") or self.history.differs_alone or is_a_batch(sent[0].input)
            )
            sent = [
                each if is_exact or each.input.is_scorable else replace(each, check=FollowsTheApi()) for each in sent
            ]
        return (yield from self.send("checked", sent, cell=f"{self.context.name}/{cell}", **how)) if sent else 0


@dataclass
class Ramp:
    """A size that doubles while its waves are quick."""

    size: int
    max_size: int

    def note(self, seconds: float, allowed: float) -> bool:
        """Whether it grew."""
        before = self.size
        if seconds > allowed:
            self.size = max(2, self.size * 2 // 3)
        elif 2 * seconds < allowed:
            self.size = min(2 * self.size, self.max_size)
        return self.size > before


class ControlSender:
    """Sends alone what has just failed, once for each request. That tells the server's age from the load."""

    def __init__(self, history: WorkloadHistory) -> None:
        self._history = history
        self._sent: set[tuple[str, bool]] = set()
        self._known: dict[str, Request] = {}

    def after(self, wave: Wave) -> Iterator[Wave]:
        """It leaves the history as that wave left it."""
        history = self._history
        last = history.last_outputs, history.last_preempted
        if wave.role == "before":
            self._known[wave.requests[0].key] = wave.requests[0]
        for failed in [*history.last_failed]:
            sources = (self._known[key] for key in failed.sources if wave.role == "before" and key in self._known)
            for request, streamed in [*((each, False) for each in (failed, *sources)), (failed, failed.streamed)]:
                if (request.key, streamed) not in self._sent:
                    self._sent.add((request.key, streamed))
                    yield Wave("after", (replace(request, streamed=False, timing=AT_ONCE),), streamed=streamed)
        history.last_outputs, history.last_preempted = last
