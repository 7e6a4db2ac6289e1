"""Seeded traces of valid requests, made up as they run from what the server turns out to accept."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from parity_runner.model.fields import Duration, Flag, Whole, seconds
from parity_runner.model.waves import Cell, Wave
from parity_runner.workloads.fuzz.caching import Caching
from parity_runner.workloads.fuzz.discovery import discover
from parity_runner.workloads.fuzz.mixing import Mixing
from parity_runner.workloads.fuzz.relating import cut_characters, relations
from parity_runner.workloads.fuzz.trace import ControlSender, FuzzTrace, Waves
from parity_runner.workloads.fuzz.writer import Writer
from parity_runner.workloads.kind import WorkloadContext, WorkloadHistory, WorkloadKind

DEFAULT_DURATION = "5m"
_LONGEST_WAVE_SECONDS = 10
_SHARE_FOR_ONE_WAVE = 0.1


class Fuzz(WorkloadKind):
    """Generated traffic with cancels, shared prefixes and rising pressure. It may crash the server."""

    name = "fuzz"
    evidence = ("reply",)
    takes_prompts = False
    is_greedy = True
    is_generated = True

    duration: Duration | None = None
    """How long the first block generates. Later blocks send the same requests. By default 5m, unless requests is
    given."""
    requests: Annotated[Whole, Field(ge=1, le=1_000_000)] | None = None
    """About how many requests a block sends. With a duration too, whichever comes first ends it."""
    gentle: Flag = False
    """Only small batches of short, unlike requests and their streams, for a server that others are using."""
    keep_going: Flag = False
    """Goes on after a Fail is certain. By default it ends one round later, which is enough to tell the cause."""

    @property
    def seconds(self) -> float | None:
        return None if self.requests and not self.duration else seconds(self.duration or DEFAULT_DURATION)

    def size(self, rows: int | None) -> int:
        return 0

    def cells(self, context: WorkloadContext) -> list[Cell]:
        return []

    def choose_waves(self, context: WorkloadContext, history: WorkloadHistory) -> Iterator[Wave]:
        controls = ControlSender(history)
        for wave in self._waves(context, history):
            yield wave
            # Against a server that hangs, one more round could take hours.
            timed_out = any((each.error or "").startswith("timed out") for each in history.last_outputs)
            yield from controls.after(wave)
            if timed_out and history.is_failed and not self.keep_going:
                return

    def _waves(self, context: WorkloadContext, history: WorkloadHistory) -> Iterator[Wave]:
        yield from history.recorded
        if history.spent.is_all:
            return
        wave_seconds = min(_LONGEST_WAVE_SECONDS, _SHARE_FOR_ONE_WAVE * (self.seconds or float("inf")))
        trace = FuzzTrace(context, history, wave_seconds)
        offer = yield from discover(trace, gentle=self.gentle)
        if not (offer.routes or offer.embeds):
            return
        writer = Writer(trace, offer, gentle=self.gentle)
        mixing = Mixing(writer, gentle=self.gentle)
        # However short the time, one batch is sent, and the probes come back after it.
        yield from mixing.probes()
        yield from mixing.small_batch()
        for wave in self._rounds(writer, mixing):
            if trace.requests >= (self.requests or float("inf")) or trace.seconds >= (self.seconds or float("inf")):
                break
            yield wave
        yield from mixing.probes()

    def _rounds(self, writer: Writer, mixing: Mixing) -> Waves[None]:
        caching, trace = Caching(writer, mixing), writer.trace
        scenarios = [mixing.small_batch]
        if not self.gentle:
            scenarios = [
                lambda: relations(writer, mixing),
                caching.cancels,
                caching.returns,
                mixing.unlike_neighbours,
                mixing.crowds,
                caching.pressure,
                mixing.lengths,
                mixing.kindred,
                lambda: cut_characters(writer, mixing),
                mixing.steady_load,
            ]
        left = len(scenarios)
        while True:
            writer.next_round()
            for scenario in scenarios:
                left -= trace.history.is_failed and not self.keep_going
                if left <= 0:
                    return
                yield from scenario()
            yield from mixing.probes()
