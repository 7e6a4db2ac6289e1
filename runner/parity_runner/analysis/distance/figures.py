"""Sums up compared positions. The positions of one sequence are not independent, so every interval counts sequences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from parity_runner.analysis.distance.positions import ComparedPositions, rows_at
from parity_runner.analysis.evidence.readings import Floats, choosable, looked_up
from parity_runner.analysis.stats import UPPER_QUANTILE, t_quantile
from parity_runner.formats.distance import (
    Choice,
    DistancePath,
    Figures,
    Interval,
    PathDistance,
    Place,
    PositionRange,
    Tail,
)

_POWER = 0.9
MAX_SEQUENCES = 100_000
_RANGES = 8
_WORST = 5
_CONTEXT = 12


def mean_interval(sums: Floats, counts: Floats) -> Interval | None:
    """The mean per position, from each sequence's sum and count of values that are not negative.

    A few positions carry most of a KL, so a sample that missed them has a low mean and a low spread together. Student's
    interval is then too low. Its upper end is therefore taken on the log scale and moved by Johnson's term for skew.
    The lower end is Student's, or Markov's bound where that is more, as when one sequence holds all of the distance.
    """
    sums, counts = sums[counts > 0], counts[counts > 0]
    if (units := len(sums)) < 2:
        return None
    if not (mean := float(sums.sum() / counts.sum())):
        return Interval(estimate=0, low=0, high=0)
    residuals = (sums - mean * counts) / counts.mean()
    spread, t = float(residuals.std(ddof=1)), t_quantile(units - 1, UPPER_QUANTILE)
    skew = max(float((residuals**3).mean()) / spread**3, 0) if spread > 1e-9 * mean else 0
    error = spread / math.sqrt(units)
    high = mean * math.exp(min((t + skew * (2 * t**2 + 1) / (6 * math.sqrt(units))) * error / mean, 20))
    return _interval(mean, max(mean - t * error, mean * (1 - UPPER_QUANTILE)), high)


def share_interval(sums: Floats, counts: Floats, *, may_differ: bool) -> Interval | None:
    """Clopper and Pearson's, for as many independent positions as the sequences are worth (Korn and Graubard)."""
    from scipy.special import betaincinv

    if not (found := mean_interval(sums, counts)) or not (may_differ or found.estimate):
        return found
    sums, counts = sums[counts > 0], counts[counts > 0]
    share, trials, units = float(sums.sum() / counts.sum()), float(counts.sum()), len(sums)
    if variance := float(((sums - share * counts) ** 2).sum()) / trials**2 * units / (units - 1):
        few = (t_quantile(math.inf, UPPER_QUANTILE) / t_quantile(units - 1, UPPER_QUANTILE)) ** 2
        trials = min(trials, share * (1 - share) / variance * few)
    events = share * trials
    low = float(betaincinv(events, trials - events + 1, 1 - UPPER_QUANTILE)) if share else 0
    high = float(betaincinv(events + 1, trials - events, UPPER_QUANTILE)) if share < 1 else 1
    return _interval(share, low, high)


def _interval(estimate: float, low: float, high: float) -> Interval:
    return Interval(estimate=_short(estimate), low=_short(low), high=_short(high))


def _short(value: float) -> float:
    return float(f"{value:.6g}")


def sequences_to_settle(found: Interval, sequences: int, limit: float) -> int:
    """How many would keep the interval clear of the limit with 90% power, if the estimate is right.

    Few sequences tend to understate their spread, so it is at least three times as many.
    """
    if not limit or found.estimate == limit:
        return MAX_SEQUENCES
    side = found.high if found.estimate < limit else found.low
    now = (
        math.log(side / found.estimate) / math.log(limit / found.estimate) if found.estimate else (side / limit) ** 0.5
    )
    normal = t_quantile(math.inf, UPPER_QUANTILE) + t_quantile(math.inf, _POWER)
    needed = sequences * (now * normal / t_quantile(max(sequences - 1, 1), UPPER_QUANTILE)) ** 2
    return min(max(math.ceil(needed), 3 * sequences), MAX_SEQUENCES)


class _Sequences:
    """For each sequence, every position's mean over the blocks and waves that measured it."""

    def __init__(self, parts: Sequence[ComparedPositions]) -> None:
        self._parts: dict[str, list[ComparedPositions]] = defaultdict(list)
        for part in parts:
            self._parts[part.subject.source].append(part)

    def means(self, values: Callable[[ComparedPositions], np.ndarray]) -> Iterator[Floats]:
        """NaN at a position that none measured."""
        for parts in self._parts.values():
            length = max(len(each.subject.tokens) for each in parts)
            sums, counts = np.zeros(length), np.zeros(length)
            for part in parts:
                known = ~np.isnan(found := values(part).astype(np.float64))
                sums[part.positions[known]] += found[known]
                counts[part.positions[known]] += 1
            yield np.divide(sums, counts, out=np.full(length, np.nan), where=counts > 0)


def _totals(means: Sequence[Floats]) -> tuple[Floats, Floats]:
    return np.array([np.nansum(each) for each in means]), np.array([np.isfinite(each).sum() for each in means], float)


def figures_of(parts: Sequence[ComparedPositions]) -> Figures:
    sequences = _Sequences(parts)
    kl, counts = _totals([*sequences.means(lambda part: part.kl)])
    measured = sum(len(part.positions) for part in parts)
    return Figures(
        kl=mean_interval(kl, counts),
        top1_disagreement=share_interval(
            *_totals([*sequences.means(lambda part: part.disagrees)]), may_differ=bool(kl.any())
        ),
        logprob_change=mean_interval(*_totals([*sequences.means(lambda part: part.change)])),
        tokens=int(counts.sum()),
        sequences=len(counts),
        covered_mass=round(min(math.fsum(part.mass for part in parts) / measured, 1), 6) if measured else None,
    )


def path_distance(
    path: DistancePath,
    under_load: bool,
    parts: Sequence[ComparedPositions],
    names: Mapping[str, str],
    texts: Mapping[int, str],
) -> PathDistance:
    """`names` are those of the sequences, by their source. It has no floor yet."""
    means = [*_Sequences(parts).means(lambda part: part.kl)]
    p50, p90, p99, most = map(_short, np.quantile(np.concatenate([each.kl for each in parts]), (0.5, 0.9, 0.99, 1)))
    step = math.ceil((length := max(map(len, means))) / _RANGES)
    ranges = (
        PositionRange(first=first, last=min(first + step, length) - 1, kl=kl)
        for first in range(0, length, step)
        if (kl := mean_interval(*_totals([each[first : first + step] for each in means])))
    )
    return PathDistance(
        **dict(figures_of(parts)),
        path=path,
        under_load=under_load,
        floor=None,
        left_out=sum(int(np.isnan(each).sum()) for each in means),
        tail=Tail(p50=p50, p90=p90, p99=p99, max=most),
        by_position=[*ranges],
        worst=_worst(parts, names, texts),
    )


def _worst(parts: Sequence[ComparedPositions], names: Mapping[str, str], texts: Mapping[int, str]) -> list[Place]:
    """At most one place of each sequence."""
    by_sequence: dict[str, ComparedPositions] = {}
    for part in sorted(parts, key=lambda each: -float(each.kl.max())):
        by_sequence.setdefault(part.subject.source, part)
    return [_place(part, names, texts) for part in [*by_sequence.values()][:_WORST] if part.kl.max() > 0]


def _place(part: ComparedPositions, names: Mapping[str, str], texts: Mapping[int, str]) -> Place:
    def spelled(token: int) -> str:
        return texts.get(token) or f"<{token}>"

    at = part.positions[[row := int(part.kl.argmax())]]
    old, new = (rows_at(each, at, each.barred) for each in (part.standard, part.subject))
    choices = []
    for (ids, logprobs), other in ((old, new), (new, old)):
        best = int(choosable(ids, logprobs, (*part.standard.barred, *part.subject.barred)).argmax())
        theirs = float(looked_up(ids, *other)[0, best])
        own = _short(np.nan_to_num(logprobs[0, best]))
        token = spelled(int(ids[0, best]))
        choices.append(Choice(token=token, logprob=own, other_logprob=None if math.isnan(theirs) else _short(theirs)))
    position = int(at[0])
    return Place(
        request=names.get(part.subject.source, ""),
        position=position,
        kl=_short(part.kl[row]),
        context="".join(map(spelled, part.subject.tokens[max(0, position - _CONTEXT) : position].tolist())),
        baseline=choices[0],
        arm=choices[1],
    )
