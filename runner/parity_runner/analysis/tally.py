"""Sums up one cell's waves in one attempt, and turns such tallies into the summary's measures."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

from parity_runner.analysis.compare import Check
from parity_runner.analysis.concurrency import of_checked_wave, peak_overlap
from parity_runner.records import Output, WaveRecord
from parity_runner.spec.fields import Evidence
from parity_runner.summary import Count, Divergence, Measures, Quantiles

_SAMPLES_FOR_P99 = 100


@dataclass
class Timing:
    ttft: list[float] = field(default_factory=list)
    tpot: list[float] = field(default_factory=list)
    latency: list[float] = field(default_factory=list)
    gaps: "array[float]" = field(default_factory=lambda: array("d"))
    tokens: int = 0
    seconds: float = 0.0

    def add(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            if not output.error and output.event_times:
                self._add_stream(output, output.event_times)
        if not any(output.error for output in outputs):
            self.tokens += sum(output.token_count or 0 for output in outputs)
            self.seconds += max(output.ended for output in outputs) - min(output.sent for output in outputs)

    def _add_stream(self, output: Output, times: list[float]) -> None:
        self.ttft.append(times[0] - output.sent)
        self.latency.append(output.ended - output.sent)
        self.gaps.extend(later - earlier for earlier, later in pairwise(times))
        sent = (output.token_count or 0) - output.unsent_tokens
        # An event is not a token: without a count for the first event, TPOT is known only if all had one.
        first = output.first_event_tokens or (1 if len(times) == sent else sent)
        if sent > first and len(times) > 1:
            self.tpot.append((times[-1] - times[0]) / (sent - first))


@dataclass
class Tally:
    errors: int = 0
    outputs: int = 0
    mismatches: list[Check] = field(default_factory=list)
    checks: Counter[Evidence] = field(default_factory=Counter)
    loaded: dict[tuple[bool, int], list[bool]] = field(default_factory=dict)
    """Per wave of several requests, by whether it streamed and its repeat: whether each output differed."""
    timing: Timing = field(default_factory=Timing)
    _gauges: dict[int, tuple[int, list[int]]] = field(default_factory=dict)
    _overlaps: dict[int, int | None] = field(default_factory=dict)

    def add_wave(self, wave: WaveRecord) -> None:
        self.errors += len(wave.failures())
        if wave.streamed:
            self.timing.add(wave.outputs)
            self._overlaps[wave.repeat] = peak_overlap(wave.outputs)
        elif answered := sum(output.error is None for output in wave.outputs):
            self._gauges[wave.repeat] = (answered, wave.running)

    def add_check(self, result: Check, wave: WaveRecord) -> None:
        if result.compared:
            self.outputs += 1
            self.checks.update(result.compared)
            if result.differing:
                self.mismatches.append(result)
            if len(wave.outputs) > 1:
                self.loaded.setdefault((wave.streamed, wave.repeat), []).append(bool(result.differing))

    @property
    def timed_concurrency(self) -> int | None:
        return _highest(self._overlaps.values())

    @property
    def concurrency(self) -> int | None:
        return _highest(self._reached(False, repeat) for repeat in self._gauges) or self.timed_concurrency

    @property
    def batched_waves(self) -> int:
        """A wave that the server took one request at a time had no chance to show a fault of batching."""
        return sum((self._reached(*wave) or 0) > 1 for wave in self.loaded)

    def _reached(self, streamed: bool, repeat: int) -> int | None:
        overlap = self._overlaps.get(repeat)
        return overlap if streamed else of_checked_wave(*self._gauges[repeat], overlap)


def measures(counted: Sequence[Tally], timed: Sequence[Tally]) -> Measures:
    """Checks come from `counted`, and timing from `timed`: the tallies of complete attempts."""
    mismatches = [result for tally in counted for result in tally.mismatches]
    timings = [tally.timing for tally in timed]
    seconds = math.fsum(timing.seconds for timing in timings)

    def count(kind: Evidence) -> Count | None:
        checks = sum(tally.checks[kind] for tally in counted)
        return Count(checks=checks, mismatches=sum(kind in m.differing for m in mismatches)) if checks else None

    return Measures(
        achieved_concurrency=_highest(tally.concurrency for tally in timed or counted),
        timed_concurrency=_highest(tally.timed_concurrency for tally in timed or counted),
        errors=sum(tally.errors for tally in counted),
        outputs=Count(checks=sum(tally.outputs for tally in counted), mismatches=len(mismatches)),
        tokens=count("tokens"),
        text=count("text"),
        logprobs=count("logprobs"),
        first_divergence=_divergence(mismatches),
        ttft_seconds=_quantiles(value for timing in timings for value in timing.ttft),
        tpot_seconds=_quantiles(value for timing in timings for value in timing.tpot),
        latency_seconds=_quantiles(value for timing in timings for value in timing.latency),
        event_gap_seconds=_quantiles(value for timing in timings for value in timing.gaps),
        output_tokens_per_second=round(sum(t.tokens for t in timings) / seconds, 3) if seconds else None,
    )


def _highest(values: Iterable[int | None]) -> int | None:
    return max(filter(None, values), default=None)


def _divergence(mismatches: Sequence[Check]) -> Divergence | None:
    by_output = [m for m in mismatches if m.differing != ("logprobs",)] or mismatches
    if places := [m.token for m in by_output if m.token is not None]:
        return Divergence(min=min(places), p50=median_low(places), unit="token")
    if places := [m.character for m in by_output if m.character is not None]:
        return Divergence(min=min(places), p50=median_low(places), unit="character")
    return None


def _quantiles(values: Iterable[float]) -> Quantiles:
    ordered = sorted(values)
    size = len(ordered)
    return Quantiles(
        p50=round((ordered[size // 2] + ordered[(size - 1) // 2]) / 2, 7) if size else None,
        p99=round(ordered[math.ceil(0.99 * size) - 1], 7) if size >= _SAMPLES_FOR_P99 else None,
    )
