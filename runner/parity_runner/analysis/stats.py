"""The statistics: rates of mismatches over waves, and ratios of times over server starts.

The requests of one wave share their luck, and so do those of one block. So the wave is the unit of a rate, and the
server start that of a time. Times are compared by a regression of log time on arm and position, which takes out
linear drift.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, harmonic_mean, stdev
from typing import NamedTuple

from parity_runner.formats.summary import Interval

CONFIDENCE = 0.95


@cache
def t_quantile(freedom: float, share: float) -> float:
    """Student's. With infinite degrees of freedom, the normal distribution's."""
    # Importing scipy takes a quarter of a second, and one arm alone never needs it.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))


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


_POWER = 0.8
_MAX_ROUNDS = 1000
_MIN_NOISE = 1e-4
"""Blocks that agree more closely than this do so by rounding or by luck."""


class BlockTime(NamedTuple):
    position: int
    is_baseline: bool
    seconds: float


@dataclass(frozen=True)
class Fit:
    effect: float
    """The log of the arm's time over the baseline's."""
    blocks: int
    spreads: tuple[float | None, float | None]
    """The baseline's and the arm's."""
    drift: float | None = None
    noise: float | None = None
    """The residual standard deviation."""
    standard_error: float | None = None

    def interval(self, tests: int = 1) -> tuple[float, float] | None:
        """Of the ratio. With `tests`, it is widened so that all of that many hold together (Bonferroni)."""
        if self.standard_error is None:
            return None
        half = _critical(self.blocks - 3, tests) * self.standard_error
        return _exp(self.effect - half), _exp(self.effect + half)

    def rounds_to_tell(self, distance: float, tests: int = 1) -> int | None:
        """How many rounds would keep the interval within `distance` of the truth, four times in five."""
        if self.noise is None:
            return None
        for rounds in range(self.blocks // 4 + 1, _MAX_ROUNDS):
            freedom = 4 * rounds - 3
            if (_critical(freedom, tests) + t_quantile(freedom, _POWER)) * self.noise / math.sqrt(rounds) < distance:
                return rounds
        return _MAX_ROUNDS


def _exp(value: float) -> float:
    return math.exp(min(value, 20))


def _critical(freedom: int, tests: int) -> float:
    return t_quantile(freedom, 1 - (1 - CONFIDENCE) / 2 / tests)


def fit(starts: Sequence[BlockTime]) -> Fit | None:
    """None unless each arm has a start."""
    groups = [[each for each in starts if each.is_baseline == side] for side in (True, False)]
    if not all(groups):
        return None
    logs = [[math.log(each.seconds) for each in group] for group in groups]
    places = [[float(each.position) for each in group] for group in groups]
    spreads = [stdev(values) if len(values) > 1 else None for values in logs]
    (old, new), (early, late) = ([math.fsum(v) / len(v) for v in both] for both in (logs, places))
    if min(map(len, groups)) < 2:
        return Fit(new - old, len(starts), (spreads[0], spreads[1]))

    # The slope that both arms share is found within them, which is all that least squares does here.
    xs = [x - mean for values, mean in zip(places, (early, late), strict=True) for x in values]
    ys = [y - mean for values, mean in zip(logs, (old, new), strict=True) for y in values]
    spread_of_places = math.fsum(x * x for x in xs)
    drift = math.fsum(x * y for x, y in zip(xs, ys, strict=True)) / spread_of_places
    residual = math.fsum((y - drift * x) ** 2 for x, y in zip(xs, ys, strict=True))
    noise = max(math.sqrt(residual / (len(starts) - 3)), _MIN_NOISE)
    leverage = sum(1 / len(group) for group in groups) + (late - early) ** 2 / spread_of_places
    effect = new - old - drift * (late - early)
    return Fit(effect, len(starts), (spreads[0], spreads[1]), drift, noise, noise * math.sqrt(leverage))
