"""Sums up one cell's waves in one attempt, and turns that into the summary's measures."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median, median_low
from typing import NamedTuple

from parity_runner.analysis.compare import fingerprint
from parity_runner.analysis.evidence.concurrency import landing, of_checked_wave, peak_overlap
from parity_runner.analysis.evidence.streams import CellTiming
from parity_runner.analysis.stats import counted_quantiles
from parity_runner.evidence_kinds import EVIDENCE_KINDS
from parity_runner.formats.records import WaveRecord
from parity_runner.formats.summary import OWN_COUNTS, Count, FirstDivergence, Flip, Measures, Quantiles, Score, Stretch
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.waves import Wave

_MAX_REPLY = 400


class GradedReply(NamedTuple):
    marks: dict[str, bool]
    text: str
    """Its end, where the answer is."""
    was_cut: bool


@dataclass
class Marks:
    passed: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)
    flips: list[Flip] = field(default_factory=list)
    tolerance: int = 0
    replies: dict[str, list[GradedReply]] = field(default_factory=dict)
    _losses: Counter[tuple[str, int, str]] = field(default_factory=Counter)

    def add(self, wave: Wave, request: str, marks: dict[str, bool], alone: dict[str, bool], tolerance: int) -> None:
        self.tolerance = tolerance
        for mark, passed in marks.items():
            self.total[mark] += 1
            self.passed[mark] += passed
            if passed != alone[mark]:
                self.flips.append(Flip(request=request, mark=mark, alone=alone[mark]))
                self._losses[wave.role, wave.repeat, mark] += 1 if alone[mark] else -1

    def add_reply(self, output: Output, marks: dict[str, bool]) -> None:
        text = (output.text or "").strip()
        # Most replies recur in every wave and block.
        end = sys.intern(text if len(text) <= _MAX_REPLY else "…" + text[1 - _MAX_REPLY :])
        self.replies.setdefault(output.request, []).append(GradedReply(marks, end, output.ending == "length"))

    def drops(self) -> dict[str, int]:
        """By mark: the most that one wave lost against the same items alone, where that is too much."""
        worst: dict[str, int] = {}
        for (_, _, mark), loss in self._losses.items():
            if loss > max(self.tolerance, worst.get(mark, 0)):
                worst[mark] = loss
        return worst


_FEW_REQUESTS = 16


@dataclass
class CellEvidence:
    errors: int = 0
    outputs: int = 0
    mismatches: list[CheckResult] = field(default_factory=list)
    checks: Counter[str] = field(default_factory=Counter)
    loaded: dict[tuple[bool, int], list[bool]] = field(default_factory=dict)
    """Per wave under load, by whether it was timed and its repeat: whether each output differed."""
    lone_trials: list[bool] = field(default_factory=list)
    """Per lone request that is a trial of its own, such as a cache hit or a follow-up: whether it differed."""
    timing: CellTiming = field(default_factory=CellTiming)
    marks: Marks = field(default_factory=Marks)
    variants: dict[str, set[str]] = field(default_factory=dict)
    landings: dict[int, int | None] = field(default_factory=dict)
    engines: int = 1
    arrival_delays: Counter[float] = field(default_factory=Counter)
    _gauges: dict[int, tuple[int, list[int]]] = field(default_factory=dict)
    _overlaps: dict[int, int | None] = field(default_factory=dict)

    def add_wave(self, record: WaveRecord) -> None:
        wave = record.wave
        self.errors += len(record.failures())
        self.engines = max(self.engines, record.engines)
        if wave.role == "timed":
            self.timing.add(record)
            self._overlaps[wave.repeat] = peak_overlap(record.outputs)
        elif wave.requests[-1].release_at:
            self.landings[wave.repeat] = landing(record.outputs[0], record.outputs[-1])
        elif answered := sum(output.error is None for output in record.outputs):
            self._gauges[wave.repeat] = (min(answered, wave.width), record.running)
            if record.compares_whole_replies and (overlap := peak_overlap(record.outputs)):
                # It has no timed twin, and some streams of its own.
                self._overlaps[wave.repeat] = overlap
        if wave.is_scheduled:
            self.arrival_delays.update(_arrival_delays(record))

    def add_check(self, result: CheckResult, wave: Wave) -> None:
        missed = wave.repeat in self.landings and self.landings[wave.repeat] is None
        if result.differing or (result.compared and not missed):
            self.outputs += 1
            self.checks.update(result.compared)
            if result.differing:
                self.mismatches.append(result)
            if wave.width > 1:
                self.loaded.setdefault((wave.role == "timed", wave.repeat), []).append(bool(result.differing))
            elif wave.cache == "Hit" or wave.requests[0].follow_up:
                self.lone_trials.append(bool(result.differing))

    def add_variant(self, output: Output, reference: Output, compare: Sequence[str]) -> None:
        if output.request not in self.variants:
            self.variants[output.request] = {fingerprint(reference, compare)}
        self.variants[output.request].add(fingerprint(output, compare))

    @property
    def timed_concurrency(self) -> int | None:
        return self._on_one_engine(_highest(self._overlaps.values()))

    @property
    def concurrency(self) -> int | None:
        return (
            _highest(self._reached(False, repeat) for repeat in (*self._gauges, *self.landings))
            or self.timed_concurrency
        )

    @property
    def batched_waves(self) -> int:
        """A wave that the server took one request at a time had no chance to show a fault of batching."""
        return sum((self._reached(*wave) or 0) > 1 for wave in self.loaded)

    @property
    def batched_outputs(self) -> int:
        return sum(len(outputs) for wave, outputs in self.loaded.items() if (self._reached(*wave) or 0) > 1)

    def _on_one_engine(self, overlap: int | None) -> int | None:
        """Streams that overlap may be spread evenly over the engines, and a batch is per engine."""
        return overlap and math.ceil(overlap / self.engines)

    def _reached(self, timed: bool, repeat: int) -> int | None:
        if repeat in self.landings:
            return 1 if self.landings[repeat] is None else self._on_one_engine(2)
        overlap = self._on_one_engine(self._overlaps.get(repeat))
        return overlap if timed else of_checked_wave(*self._gauges[repeat], overlap)


def _arrival_delays(record: WaveRecord) -> list[float]:
    """Counted from the request that was least late."""
    starts = [record.outputs[slot].sent - each.timing.delay for slot, each in record.sent() if not each.timing.follows]
    first = min(starts, default=0)
    return [round(each - first, 4) for each in starts]


def measures(counted: Sequence[CellEvidence], timed: Sequence[CellEvidence]) -> Measures:
    """Checks come from `counted`, and timing from `timed`: the tallies of complete attempts."""
    mismatches = [result for tally in counted for result in tally.mismatches]
    timings = [tally.timing for tally in timed]
    tokens = sum(timing.tokens for timing in timings)
    gaps: Counter[int] = Counter()
    for timing in timings:
        gaps.update(timing.gaps)
    delays = sum((tally.arrival_delays for tally in timed), Counter[float]())
    seconds = math.fsum(timing.seconds for timing in timings)

    def count(kind: str) -> Count | None:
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
        bytes=count("bytes"),
        validity=count("validity"),
        other_evidence={name: each for name in EVIDENCE_KINDS if name not in OWN_COUNTS and (each := count(name))},
        scores=_scores([tally.marks for tally in counted]),
        flipped=list(dict.fromkeys(flip for tally in counted for flip in tally.marks.flips)) or None,
        distinct_outputs=_distinct(counted),
        landed_at=[place for tally in counted for place in tally.landings.values()] or None,
        seconds_per_token=_stretches(timings),
        first_divergence=_divergence(mismatches),
        ttft_seconds=_quantiles(value for timing in timings for value in timing.seen["ttft"]),
        tpot_seconds=_quantiles(value for timing in timings for value in timing.seen["tpot"]),
        latency_seconds=_quantiles(value for timing in timings for value in timing.seen["latency"]),
        event_gap_seconds=counted_quantiles({gap / 1e6: count for gap, count in gaps.items()}),
        output_tokens_per_second=round(tokens / seconds, 3) if tokens and seconds else None,
        client_lag_seconds=max((each.lag for each in timings if each.lag is not None), default=None),
        arrival_delay_seconds=counted_quantiles(delays) if delays else None,
        client_bound=sorted({metric for each in timings for metric in each.client_bound}),
    )


def _scores(marks: Sequence[Marks]) -> dict[str, Score] | None:
    names = dict.fromkeys(name for each in marks for name in each.total)
    return {
        name: Score(passed=sum(m.passed[name] for m in marks), total=sum(m.total[name] for m in marks))
        for name in names
    } or None


def _distinct(tallies: Sequence[CellEvidence]) -> dict[str, int] | None:
    """The most within one attempt. Of many requests, only those with several outputs are listed."""
    most: dict[str, int] = {}
    for tally in tallies:
        for request, variants in tally.variants.items():
            most[request] = max(most.get(request, 0), len(variants))
    return {request: n for request, n in most.items() if n > 1 or len(most) <= _FEW_REQUESTS} if most else None


def _stretches(timings: Sequence[CellTiming]) -> list[Stretch] | None:
    spans = sorted({span for timing in timings for span in timing.stretches})
    paces = {span: [pace for timing in timings for pace in timing.stretches.get(span, ())] for span in spans}
    return [Stretch(first=low, last=high, p50=round(median(paces[low, high]), 7)) for low, high in spans] or None


def _highest(values: Iterable[int | None]) -> int | None:
    return max(filter(None, values), default=None)


def _divergence(mismatches: Sequence[CheckResult]) -> FirstDivergence | None:
    by_output = [m for m in mismatches if m.differing != ("logprobs",)] or mismatches
    if places := [m.token for m in by_output if m.token is not None]:
        return FirstDivergence(min=min(places), p50=median_low(places), unit="token")
    if places := [m.character for m in by_output if m.character is not None]:
        return FirstDivergence(min=min(places), p50=median_low(places), unit="character")
    if places := [m.byte for m in by_output if m.byte is not None]:
        return FirstDivergence(min=min(places), p50=median_low(places), unit="byte")
    return None


def _quantiles(values: Iterable[float]) -> Quantiles:
    return counted_quantiles(Counter(values))
