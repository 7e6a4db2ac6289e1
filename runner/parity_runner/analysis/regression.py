"""Compares two arms' times by a regression of log time on arm and position, over blocks.

The unit is the server start, since the requests of one block share its luck. The position takes out linear drift.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import NamedTuple

from parity_runner.analysis.distributions import CONFIDENCE, t_quantile

_POWER = 0.8
_MOST_ROUNDS = 1000
_FINEST_NOISE = 1e-4
"""Blocks that agree more closely than this do so by rounding or by luck."""


class Start(NamedTuple):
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
        for rounds in range(self.blocks // 4 + 1, _MOST_ROUNDS):
            freedom = 4 * rounds - 3
            if (_critical(freedom, tests) + t_quantile(freedom, _POWER)) * self.noise / math.sqrt(rounds) < distance:
                return rounds
        return _MOST_ROUNDS


def _exp(value: float) -> float:
    return math.exp(min(value, 20))


def _critical(freedom: int, tests: int) -> float:
    return t_quantile(freedom, 1 - (1 - CONFIDENCE) / 2 / tests)


def fit(starts: Sequence[Start]) -> Fit | None:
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
    noise = max(math.sqrt(residual / (len(starts) - 3)), _FINEST_NOISE)
    leverage = sum(1 / len(group) for group in groups) + (late - early) ** 2 / spread_of_places
    effect = new - old - drift * (late - early)
    return Fit(effect, len(starts), (spreads[0], spreads[1]), drift, noise, noise * math.sqrt(leverage))
