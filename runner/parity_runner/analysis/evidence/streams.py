"""The times of one cell's timed waves in one attempt, and how much of them may be the client's own delay."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import Output
from parity_runner.spec.gates import Metric

_STRETCHES = 4
_CLIENT_BOUND = 0.05
_BACKLOG_SECONDS = 0.002
"""Bytes that arrived during a stall may be read this long after the timer that shows the stall."""


@dataclass(frozen=True)
class StreamTiming:
    ttft: float
    tpot: float | None
    latency: float


def stream_timing(output: Output) -> StreamTiming | None:
    """None for a request that failed or was not streamed."""
    if output.error or not (times := output.event_times):
        return None
    sent = (output.token_count or 0) - output.unsent_tokens
    # An event is not a token: without a count for the first event, TPOT is known only if all had one.
    first = output.first_event_tokens or (1 if len(times) == sent else sent)
    tpot = (times[-1] - times[0]) / (sent - first) if sent > first and len(times) > 1 else None
    return StreamTiming(times[0] - output.sent, tpot, output.ended - output.sent)


def _lateness(stalls: Sequence[tuple[float, float]], stamp: float) -> float:
    """How much earlier than its stamp something may have arrived."""
    index = bisect_right(stalls, (stamp, stamp)) - 1
    return stamp - stalls[index][0] if index >= 0 and stamp <= stalls[index][1] + _BACKLOG_SECONDS else 0


@dataclass
class CellTiming:
    seen: dict[Metric, list[float]] = field(default_factory=lambda: defaultdict(list))
    least: dict[Metric, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The same, less all that the client's stalls could have added."""
    most: dict[Metric, list[float]] = field(default_factory=lambda: defaultdict(list))
    """And with all that they could have taken off, as a late first token does from TPOT."""
    lag: float | None = None
    gaps: Counter[int] = field(default_factory=Counter)
    """How often two events lay so many microseconds apart. There are millions, and few different ones."""
    stretches: dict[tuple[int, int], list[float]] = field(default_factory=dict)
    """Seconds per token within each quarter of the output, by its first and last position."""
    tokens: int = 0
    seconds: float = 0.0

    @property
    def client_bound(self) -> list[Metric]:
        """The metrics whose median the client's stalls could have moved noticeably."""
        spans = ((m, median(self.most[m]) - median(self.least[m]), median(v)) for m, v in self.seen.items() if v)
        return [metric for metric, span, middle in spans if span > _CLIENT_BOUND * middle]

    def add(self, record: WaveRecord) -> None:
        outputs = record.outputs
        if record.client_lag is not None:
            self.lag = max(self.lag or 0, record.client_lag)
        for output in outputs:
            if (own := stream_timing(output)) and output.event_times:
                self._add_times(output, output.event_times, own, record.stalls)
                self._add_pace(output, output.event_times)
        if outputs and not any(output.error for output in outputs):
            self.tokens += sum(output.token_count or 0 for output in outputs)
            self.seconds += max(output.ended for output in outputs) - min(output.sent for output in outputs)

    def _add_times(
        self, output: Output, times: list[float], own: StreamTiming, stalls: list[tuple[float, float]]
    ) -> None:
        first, last, end = (min(_lateness(stalls, t), t - output.sent) for t in (times[0], times[-1], output.ended))
        self._note("ttft", own.ttft, first, 0)
        self._note("latency", own.latency, end, 0)
        if own.tpot is not None:
            per_token = own.tpot / (times[-1] - times[0]) if own.tpot else 0
            self._note("tpot", own.tpot, last * per_token, first * per_token)

    def _note(self, metric: Metric, value: float, added: float, taken: float) -> None:
        self.seen[metric].append(value)
        self.least[metric].append(max(value - added, 0))
        self.most[metric].append(value + taken)

    def _add_pace(self, output: Output, times: list[float]) -> None:
        self.gaps.update([round((later - earlier) * 1e6) for earlier, later in pairwise(times)])
        counts = output.event_tokens
        if counts and len(times) == len(counts) > 2 * _STRETCHES:
            total = output.token_count or counts[-1]
            bounds = [total * part // _STRETCHES for part in range(_STRETCHES + 1)]
            for low, high in pairwise(bounds):
                start, end = bisect_left(counts, low), min(bisect_left(counts, high), len(counts) - 1)
                if start < end and counts[end] > counts[start]:
                    pace = (times[end] - times[start]) / (counts[end] - counts[start])
                    self.stretches.setdefault((low, high - 1), []).append(pace)
