"""gates.noWorse: an arm's mismatches under load against the baseline's, in how many they are and how bad."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from parity_runner.analysis.evidence.failed_check import FailedCheck
from parity_runner.analysis.evidence.series import Pair, Series
from parity_runner.analysis.stats import Waves, looks_of, may_exceed, mean_share, missed_rise, rate_change
from parity_runner.base.wording import percent_bound
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason

_TOO_LARGE_TO_PASS = 0.25
_TOO_LARGE_IN_A_CELL = 0.5
"""A cell has few waves, so its rate moves further by chance."""

_ANY = "differed"
_SUSPECT = "were beyond rounding, or looked damaged"
# Equal rates can hide that the mismatches became worse ones.
_WORSE: dict[str, Callable[[FailedCheck], bool]] = {
    _SUSPECT: lambda each: each.looks_damaged,
    "differed in more than log-probs": lambda each: each.mismatch.kind != "LogprobsOnly",
    "differed by a confident flip": lambda each: each.mismatch.kind == "ConfidentFlip",
}


@dataclass(frozen=True)
class _Rates:
    """Of one kind of mismatch, in a whole workload or in one of its cells."""

    pair: Pair
    cell: str | None
    how: str
    old: Waves
    new: Waves
    looks: int
    """More than 1 once rounds: Auto has gone beyond the first round."""

    def __str__(self) -> str:
        new, old = mean_share(self.new), mean_share(self.old)
        return f"{new:.1%} of a wave's outputs {self.how}, against {old:.1%} with {self.pair.earlier}"

    def finding(self, reason: Reason, message: str) -> Finding:
        return Finding(
            reason=reason, arm=self.pair.later, workload=self.pair.workload.name, cell=self.cell, message=message
        )


def _gated(series: Series) -> Iterator[Pair]:
    """Only a workload with references can be batch-dependent."""
    pairs = series.pairs if series.spec.gates.no_worse else ()
    return (pair for pair in pairs if pair.earlier == series.spec.arm_names[0] and pair.workload.references)


def _waves(series: Series, arm: str, workload: str, how: str) -> Waves:
    if how == _ANY:
        return series.loaded_waves(arm, workload)
    waves: dict[str, list[list[bool]]] = {}
    for evidence in (attempt.workloads[workload] for attempt in series.of(arm)):
        worse = (each.wave for each in evidence.mismatches if _WORSE[how](each))
        counts = Counter((wave.cell, wave.role == "timed", wave.repeat) for wave in worse)
        for cell, tally in evidence.cells.items():
            for (timed, repeat), outputs in tally.loaded.items():
                marked = [slot < counts[cell, timed, repeat] for slot in range(len(outputs))]
                waves.setdefault(f"{cell}, timed" if timed else cell, []).append(marked)
    return waves


def _rates(series: Series, pair: Pair) -> list[_Rates]:
    """First that of any mismatch in the whole workload. Those that only repeat another are left out."""
    found: list[_Rates] = []
    has_gone_on = sum(each.workloads[pair.workload.name].whole for each in series.of(pair.later)) > 2
    looks = looks_of(series.spec) if has_gone_on else 1
    for how in (_ANY, *_WORSE):
        old, new = (_waves(series, arm, pair.workload.name, how) for arm in (pair.earlier, pair.later))
        cells = [cell.id for cell in pair.workload.cells if _of_cell(old, cell.id) and _of_cell(new, cell.id)]
        for cell in (None, *(cells if cells[1:] else ())):
            each = _Rates(pair, cell, how, _of_cell(old, cell), _of_cell(new, cell), looks)
            if how == _SUSPECT or not any(_counts(other) == _counts(each) for other in found if other.cell == cell):
                found.append(each)
    return found


def _of_cell(waves: Waves, cell: str | None) -> Waves:
    return {name: waves[name] for name in (cell, f"{cell}, timed") if name in waves} if cell else waves


def _counts(rates: _Rates) -> list[int]:
    return [sum(wave) for waves in (rates.old, rates.new) for cell in waves.values() for wave in cell]


def _rise(series: Series, every: list[_Rates]) -> Finding | None:
    """The first rate is the gate's own. The others' intervals are widened for how many they are (Bonferroni)."""
    looks = looks_of(series.spec)
    others = max(1, sum(any(_counts(rates)) for rates in every[1:]))
    for index, rates in enumerate(every):
        if (change := rate_change(rates.old, rates.new, tests=looks * (others if index else 1))) and change.low > 0:
            rise = f"a rise of {change.low * 100:.1f} to {change.high * 100:.1f} points (95% interval)"
            return rates.finding(Reason.MORE_MISMATCHES, f"{rates}: {rise}")
    return None


def findings_of_more_mismatches(series: Series) -> Iterator[Finding]:
    return filter(None, (_rise(series, _rates(series, pair)) for pair in _gated(series)))


def gated_by_rate(series: Series) -> list[tuple[str, str]]:
    """Each arm and workload that gates.noWorse judges."""
    return [(pair.later, pair.workload.name) for pair in _gated(series)]


def findings_of_open_rates(series: Series) -> Iterator[Finding]:
    """BatchDependent does not gate here, so a rate that could not be compared well must not pass."""
    for pair in _gated(series):
        if series.ran_fully(pair.earlier, pair.later) and series.spec.arm(pair.later).expect == "Exact":
            every = _rates(series, pair)
            doubts = (rates.finding(Reason.MISSING_EVIDENCE, doubt) for rates in every if (doubt := _doubt(rates)))
            if not _rise(series, every) and (first := next(doubts, None)):
                yield first


def has_open_rate(series: Series, stage: int) -> bool:
    """Whether a rate looks worse, and more waves could tell if it is."""
    gated = (each for each in _gated(series) if each.workload.stage == stage)
    every = (_rates(series, pair) for pair in gated if series.spec.arm(pair.later).expect != "Observe")
    return any(not _rise(series, each) and any(map(_may_be_chance, each)) for each in every)


def _may_be_chance(rates: _Rates) -> bool:
    only_here = rates.how == _SUSPECT and bool(rates.new) and mean_share(rates.old) == 0 < mean_share(rates.new)
    return only_here or _looks_worse(rates, rates.new, rates.looks)


def _doubt(rates: _Rates) -> str | None:
    baseline = rates.pair.earlier
    if cells := rates.new.keys() - rates.old.keys():
        return f"its mismatch rate in {min(cells)} was compared with nothing, since {baseline} has none"
    if _may_be_chance(rates):
        return f"{rates}, and there were too few waves to tell that from chance; raise repeats"
    if rates.how == _ANY and rates.new and mean_share(rates.new) > 0:
        worst = {cell: [[True] * len(wave) for wave in waves] for cell, waves in rates.new.items()}
        if mean_share(rates.old) == 1 or not (rates.cell or _looks_worse(rates, worst)):
            return (
                f"{rates}, so the gate could not have failed; lower the concurrency or the output length, "
                "or take logprobs out of compare"
            )
    return None


def _looks_worse(rates: _Rates, new: Waves, looks: int = 1) -> bool:
    return may_exceed(rates.old, new, _TOO_LARGE_IN_A_CELL if rates.cell else _TOO_LARGE_TO_PASS, looks)


def no_worse_statements(series: Series) -> Iterator[str]:
    """What a Pass has shown."""
    for pair in _gated(series):
        whole, *parts = _rates(series, pair)
        if (
            series.spec.arm(pair.later).expect == "Exact"
            and (missed := missed_rise(whole.old, whole.new, tests=whole.looks)) is not None
        ):
            in_cells = [
                missed_rise(each.old, each.new, tests=each.looks) or 0
                for each in parts
                if each.cell and each.how == _ANY
            ]
            in_one = f", and of {percent_bound(max(in_cells))} in one cell" if in_cells else ""
            yield (
                f"{pair.later} was not shown to be worse in {pair.workload.name}: {whole}; "
                f"a rise of up to {percent_bound(missed)} points could have been missed (95% confidence){in_one}."
            )
