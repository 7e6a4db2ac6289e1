"""What a number of waves can and cannot show. One wave's requests share their luck, so the wave is the unit."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean

from parity_runner.analysis.distributions import CONFIDENCE, t_quantile
from parity_runner.formats.summary import Interval

Waves = Mapping[str, Sequence[Sequence[bool]]]
"""By cell, for each wave: whether each of its outputs differed."""

_UPPER = (1 + CONFIDENCE) / 2


def missed_fault_rate(clean_waves: int) -> float | None:
    """The highest share of faulty waves that leaves `clean_waves` all clean one time in twenty."""
    return round(1 - math.pow(1 - CONFIDENCE, 1 / clean_waves), 6) if clean_waves else None


def mean_share(waves: Waves) -> float:
    return fmean(fmean(wave) for cell in waves.values() for wave in cell)


def rate_change(baseline: Waves, arm: Waves) -> Interval | None:
    """Newcombe's interval for the difference of two mean shares of mismatching outputs per wave.

    A t interval would shrink to a point whenever neither arm has a mismatch.
    """
    shared = [cell for cell in baseline if cell in arm]
    if not shared:
        return None
    baseline, arm = ({cell: waves[cell] for cell in shared} for waves in (baseline, arm))
    old, new, worth = mean_share(baseline), mean_share(arm), _trials_per_wave(baseline, arm)
    (old_low, old_high), (new_low, new_high) = _wilson(old, _count(baseline) * worth), _wilson(new, _count(arm) * worth)
    return Interval(
        estimate=round(new - old, 6),
        low=round(new - old - math.hypot(new - new_low, old_high - old), 6),
        high=round(new - old + math.hypot(new_high - new, old - old_low), 6),
    )


def missed_rise(baseline: Waves, arm: Waves) -> float | None:
    """The interval's top, or what a fault that spoils whole waves could add without having struck yet."""
    if (change := rate_change(baseline, arm)) is None:
        return None
    return max(change.high, change.estimate + (missed_fault_rate(_count(arm)) or 0) * (1 - mean_share(arm)), 0)


def _count(waves: Waves) -> int:
    return sum(map(len, waves.values()))


def _trials_per_wave(*arms: Waves) -> float:
    """How many independent outputs a wave is worth, as Korn and Graubard reckon it for clustered samples.

    It is 1 where a wave's outputs differ all together, and nears their number where the waves of a cell are alike.
    """
    cells = [cell for waves in arms for cell in waves.values()]
    total = sum(map(len, cells))
    freedom = total - len(cells)
    all_or_nothing = math.fsum(_count(waves) * (share := mean_share(waves)) * (1 - share) for waves in arms) / total
    if not (freedom and all_or_nothing):
        return 1
    shares = [[fmean(wave) for wave in cell] for cell in cells]
    variance = math.fsum((each - mean) ** 2 for cell in shares for mean in [fmean(cell)] for each in cell) / freedom
    size = harmonic_mean([len(wave) for cell in cells for wave in cell])
    worth = min(size, all_or_nothing / variance) if variance else size
    return max(1, worth * (t_quantile(math.inf, _UPPER) / t_quantile(freedom, _UPPER)) ** 2)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    z = t_quantile(math.inf, _UPPER)
    weight = z**2 / trials
    middle = (share + weight / 2) / (1 + weight)
    half = z * math.sqrt(share * (1 - share) / trials + weight / (4 * trials)) / (1 + weight)
    return middle - half, middle + half
