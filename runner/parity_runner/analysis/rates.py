"""What a number of waves can and cannot show. One wave's requests share their luck, so the wave is the unit."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from parity_runner.summary import Interval

_CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)


def missed_fault_rate(clean_waves: int) -> float | None:
    """The highest share of faulty waves that leaves `clean_waves` all clean one time in twenty."""
    return round(1 - math.pow(1 - _CONFIDENCE, 1 / clean_waves), 6) if clean_waves else None


def rate_change(baseline: Sequence[float], arm: Sequence[float]) -> Interval | None:
    """Newcombe's interval for the difference of two mean shares of mismatching outputs per wave.

    It takes each wave as all-or-nothing, the most that a share can vary, so it errs on the wide side. A t
    interval would shrink to a point whenever neither arm has a mismatch.
    """
    if not (baseline and arm):
        return None
    old, new = fmean(baseline), fmean(arm)
    (old_low, old_high), (new_low, new_high) = _wilson(old, len(baseline)), _wilson(new, len(arm))
    return Interval(
        estimate=round(new - old, 6),
        low=round(new - old - math.hypot(new - new_low, old_high - old), 6),
        high=round(new - old + math.hypot(new_high - new, old - old_low), 6),
    )


def _wilson(share: float, trials: int) -> tuple[float, float]:
    weight = _Z**2 / trials
    middle = (share + weight / 2) / (1 + weight)
    half = _Z * math.sqrt(share * (1 - share) / trials + weight / (4 * trials)) / (1 + weight)
    return middle - half, middle + half
