"""How many requests a server really decoded at once. Requests in flight prove nothing: queued ones overlap too."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from parity_runner.model.output import Output

_TRUSTED_READINGS = 5
_HANDOVER_SECONDS = 0.001


def peak_overlap(outputs: Iterable[Output]) -> int | None:
    intervals = [_decoding(output.event_times) for output in outputs if output.event_times and not output.error]
    edges = sorted(edge for start, end in intervals if end > start for edge in ((start, 1), (end, -1)))
    peak = level = 0
    for _, step in edges:
        level += step
        peak = max(peak, level)
    return max(peak, 1) if intervals else None


def _decoding(times: Sequence[float]) -> tuple[float, float]:
    """From the first token to just short of the last.

    A server that takes requests in turn can have one's last token read just after the next one's first, and
    that must not look like a batch of two.
    """
    reads = sorted(set(times))
    return reads[0], reads[-2] if len(reads) > 2 else reads[-1] - _HANDOVER_SECONDS


def landing(target: Output, intruder: Output) -> int | None:
    """How many of the target's tokens had arrived before the intruder's first. None if it came too late."""
    if target.error or intruder.error or not (target.event_times and intruder.event_times):
        return None
    if intruder.event_times[0] >= _decoding(target.event_times)[1]:
        return None
    before = bisect_left(target.event_times, intruder.event_times[0])
    return target.event_tokens[before - 1] if target.event_tokens and before else before


def of_checked_wave(size: int, readings: Sequence[int], twin: int | None) -> int | None:
    """The gauge, if it was read often enough to have seen the peak; otherwise also the timed twin's overlap."""
    if size == 1:
        return 1
    seen = [min(reading, size) for reading in readings]
    serialized = len(seen) > 1 and max(seen) == 1
    if len(seen) < _TRUSTED_READINGS and twin and not serialized:
        seen.append(twin)
    return max(seen, default=None)
